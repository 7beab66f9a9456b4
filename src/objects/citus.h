/*
 * citus.h
 *		Refusing what would silently go wrong under Citus.
 */
#ifndef STREAM_STATE_CITUS_H
#define STREAM_STATE_CITUS_H

#include "catalog/objectaccess.h"

extern void citus_guard_init(void);
extern int citus_keep_ddl_local(void);
extern void citus_note_access(ObjectAccessType access, Oid classid, Oid objectid);

#endif /* STREAM_STATE_CITUS_H */

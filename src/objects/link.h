/*
 * link.h
 *		References from one relation to another.
 */
#ifndef STREAM_STATE_LINK_H
#define STREAM_STATE_LINK_H

#include "utils/relcache.h"

extern char *link_sql(const char *name, Oid target);
extern Oid link_target(Relation rel, const char *name);
extern List *link_sources(Oid target, const char *name);

#endif /* STREAM_STATE_LINK_H */

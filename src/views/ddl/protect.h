/*
 * protect.h
 *		Keeping targets right under DDL.
 */
#ifndef STREAM_STATE_VIEWS_DDL_PROTECT_H
#define STREAM_STATE_VIEWS_DDL_PROTECT_H

extern void protect_init(void);
extern void protect_refuse(Oid target, const char *action, const char *remedy);

#endif /* STREAM_STATE_VIEWS_DDL_PROTECT_H */

/*
 * guard.h
 *		Keeping a store whole under DDL.
 */
#ifndef STREAM_STATE_GUARD_H
#define STREAM_STATE_GUARD_H

extern void guard_init(void);

#endif /* STREAM_STATE_GUARD_H */

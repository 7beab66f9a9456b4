/*
 * hooks.h
 *		Installing the server's hooks and transaction callbacks.
 */
#ifndef STREAM_STATE_HOOKS_H
#define STREAM_STATE_HOOKS_H

extern void hooks_install(void);

#endif /* STREAM_STATE_HOOKS_H */

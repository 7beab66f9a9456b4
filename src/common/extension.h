/*
 * extension.h
 *		Whether this database's SQL objects are those that the library was built for.
 */
#ifndef STREAM_STATE_EXTENSION_H
#define STREAM_STATE_EXTENSION_H

extern bool extension_is_current(void);
extern void extension_require_current(void);

#endif /* STREAM_STATE_EXTENSION_H */

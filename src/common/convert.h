/*
 * convert.h
 *		Casts that are chosen at run time.
 */
#ifndef STREAM_STATE_CONVERT_H
#define STREAM_STATE_CONVERT_H

#include "fmgr.h"

typedef struct Converter Converter;

/* Each returns NULL where there is nothing to do, which convert_value accepts. */
extern Converter *convert_for_assignment(Oid source, Oid target, int32 typmod);
extern Converter *convert_without_loss(Oid source, Oid target, const char *hint_format,
									   Oid hint_type);

extern bool convert_is_possible(Oid source, Oid target);
extern NullableDatum convert_run(Converter *converter, NullableDatum value);

static inline NullableDatum
convert_value(Converter *converter, NullableDatum value)
{
	return likely(converter == NULL) ? value : convert_run(converter, value);
}

#endif /* STREAM_STATE_CONVERT_H */

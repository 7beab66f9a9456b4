/*
 * codec.h
 *		Writing the values of a state as bytes, and reading them back.
 */
#ifndef STREAM_STATE_VIEWS_WINDOW_CODEC_H
#define STREAM_STATE_VIEWS_WINDOW_CODEC_H

#include "fmgr.h"
#include "lib/stringinfo.h"

typedef struct Codec Codec;

extern bool codec_exists(Oid type);
extern bool codec_is_binary(Oid type);
extern Codec *codec_create(Oid declared);
extern void codec_write(Codec *codec, StringInfo out, Datum value, bool isnull);
extern Datum codec_read(Codec *codec, StringInfo in, bool *isnull);
extern void codec_write_number(StringInfo out, uint64 number);
extern uint64 codec_read_number(StringInfo in, uint64 maximum);
extern void codec_require(bool condition);
extern Datum codec_call(FunctionCallInfo call);

#endif /* STREAM_STATE_VIEWS_WINDOW_CODEC_H */

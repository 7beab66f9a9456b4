/*
 * json_object.h
 *		A jsonb object as an array of members whose values stay encoded.
 */
#ifndef STREAM_STATE_JSON_OBJECT_H
#define STREAM_STATE_JSON_OBJECT_H

#include "utils/jsonb.h"

/* A value as it lies in a jsonb container, less any padding. */
typedef struct JsonEncoded
{
	JEntry type;
	uint32 length;
	const char *data;
} JsonEncoded;

typedef struct JsonMember
{
	JsonEncoded key;
	JsonEncoded value;
	int64 tag; /* for the caller's use; it stays with the member */
} JsonMember;

/* Members are in jsonb's order.  They point into what they were read from. */
typedef struct JsonObject
{
	int count;
	JsonMember *members;
} JsonObject;

extern void json_object_read(JsonObject *object, const Jsonb *jsonb, int spare);
extern JsonMember *json_object_member(JsonObject *object, const text *key, bool *added);
extern Jsonb *json_object_write(const JsonObject *object);
extern JsonEncoded json_encode_jsonb(const Jsonb *jsonb);

#endif /* STREAM_STATE_JSON_OBJECT_H */

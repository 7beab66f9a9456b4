/*
 * json_object.c
 *		Changing one member of a jsonb object without decoding the others.
 *
 * The server's routines take every nested value apart and encode it again.  These copy the encoded
 * bytes, in the on-disk format that utils/jsonb.h describes and pg_upgrade keeps stable.
 */
#include "postgres.h"

#include "common/compat.h"
#include "operators/json_object.h"

static inline bool
is_aligned(JEntry type)
{
	return type == JENTRY_ISNUMERIC || type == JENTRY_ISCONTAINER;
}

/* Reads the entry whose data starts at *offset, and advances that. */
static inline JsonEncoded
read_entry(JEntry entry, const char *data, uint32 *offset)
{
	JEntry type = entry & JENTRY_TYPEMASK;
	uint32 start = is_aligned(type) ? INTALIGN(*offset) : *offset;

	JBE_ADVANCE_OFFSET(*offset, entry);
	return (JsonEncoded){type, *offset - start, data + start};
}

/* Reads an object, or NULL as an empty one, with room to add "spare" members. */
void
json_object_read(JsonObject *object, const Jsonb *jsonb, int spare)
{
	int count = jsonb == NULL ? 0 : (int) JsonContainerSize(&jsonb->root);
	const char *data;
	uint32 offset = 0;

	object->count = count;
	object->members = palloc(sizeof(JsonMember) * ((Size) count + spare));
	if (count == 0)
		return;

	data = (const char *) &jsonb->root.children[2 * (Size) count];
	for (int i = 0; i < count; i++)
		object->members[i].key = read_entry(jsonb->root.children[i], data, &offset);
	for (int i = 0; i < count; i++)
		object->members[i].value = read_entry(jsonb->root.children[count + i], data, &offset);
}

static inline int
compare_keys(JsonEncoded a, JsonEncoded b)
{
	if (a.length != b.length)
		return a.length < b.length ? -1 : 1;
	return memcmp(a.data, b.data, a.length);
}

/* Finds a member, or adds it as JSON null in the spare room. */
JsonMember *
json_object_member(JsonObject *object, const text *key, bool *added)
{
	JsonEncoded wanted = {JENTRY_ISSTRING, VARSIZE_ANY_EXHDR(key), VARDATA_ANY(key)};
	int low = 0;
	int high = object->count;
	JsonMember *member;

	*added = false;
	while (low < high)
	{
		int middle = low + (high - low) / 2;
		int order = compare_keys(object->members[middle].key, wanted);

		if (order == 0)
			return &object->members[middle];
		if (order < 0)
			low = middle + 1;
		else
			high = middle;
	}

	member = &object->members[low];
	memmove(member + 1, member, sizeof(JsonMember) * (object->count++ - low));
	*member = (JsonMember){.key = wanted, .value = {JENTRY_ISNULL, 0, ""}};
	*added = true;
	return member;
}

/* Appends a value at *offset and advances that.  Returns the container's entry number "index". */
static inline JEntry
write_entry(JsonEncoded value, int index, char *data, uint32 *offset)
{
	uint32 start = *offset;

	while (is_aligned(value.type) && *offset != INTALIGN(*offset))
		data[(*offset)++] = '\0';
	memcpy(data + *offset, value.data, value.length);
	*offset += value.length;

	if (index % JB_OFFSET_STRIDE == 0)
		return value.type | JENTRY_HAS_OFF | *offset;
	return value.type | (*offset - start);
}

Jsonb *
json_object_write(const JsonObject *object)
{
	int count = object->count;
	Size header = offsetof(Jsonb, root.children) + 2 * sizeof(JEntry) * count;
	uint64 size = header;
	uint32 offset = 0;
	Jsonb *jsonb;
	char *data;

	for (int i = 0; i < count; i++)
		size += (uint64) object->members[i].key.length + object->members[i].value.length + 3;
	if (size > JENTRY_OFFLENMASK)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("jsonb object would exceed the maximum of %u bytes", JENTRY_OFFLENMASK)));

	jsonb = palloc(size);
	data = (char *) jsonb + header;
	jsonb->root.header = JB_FOBJECT | count;
	for (int i = 0; i < count; i++)
		jsonb->root.children[i] = write_entry(object->members[i].key, i, data, &offset);
	for (int i = count; i < 2 * count; i++)
		jsonb->root.children[i] = write_entry(object->members[i - count].value, i, data, &offset);
	SET_VARSIZE(jsonb, header + offset);
	return jsonb;
}

/* A whole jsonb as a member's value. */
JsonEncoded
json_encode_jsonb(const Jsonb *jsonb)
{
	uint32 offset = 0;

	if (JsonContainerIsScalar(&jsonb->root))
		return read_entry(jsonb->root.children[0], (const char *) &jsonb->root.children[1],
						  &offset);
	return (JsonEncoded){JENTRY_ISCONTAINER, VARSIZE(jsonb) - VARHDRSZ,
						 (const char *) &jsonb->root};
}

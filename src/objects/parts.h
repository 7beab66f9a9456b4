/*
 * parts.h
 *		Making an object's parts follow its owner, its schema and its drop.
 */
#ifndef STREAM_STATE_PARTS_H
#define STREAM_STATE_PARTS_H

#include "tcop/cmdtag.h"
#include "utils/relcache.h"

#define MAX_PART_LINKS 4

/* Describes stores, queues or targets.  All but the first two fields are optional. */
typedef struct ObjectKind
{
	bool (*is_one)(Relation rel);
	const char *links[MAX_PART_LINKS]; /* the names of the links that lead to its parts */
	bool (*accepts)(Oid relid);		   /* can a linked relation be a part? */
	List *(*types)(Relation rel);	   /* the OIDs of its parts that are types */
	bool follows_parts;				   /* does it also take a part's new owner or schema? */

	/* Does a part stay while any table links to it, and refuse to take other objects with it? */
	bool shares_parts;

	/* The command with which a dump drops it, if the dump then drops each part by name. */
	CommandTag dump_drop;
} ObjectKind;

/* The parts that a relation had before a statement. */
typedef struct Parts Parts;

extern void parts_register(const ObjectKind *kind);
extern bool parts_is_object(Oid relid);
extern List *parts_with_parents(Oid relid);

extern Parts *parts_remember(Oid relid);
extern void parts_follow(const Parts *parts);
extern void parts_drop(const Parts *parts);

#endif /* STREAM_STATE_PARTS_H */

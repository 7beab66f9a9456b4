/*
 * bind.h
 *		A planned live call, and how it is fitted to a store.
 */
#ifndef STREAM_STATE_FORMS_LIVE_BIND_H
#define STREAM_STATE_FORMS_LIVE_BIND_H

#include "common/compat.h"
#include "common/convert.h"
#include "operators/operator.h"
#include "store/store.h"

/* What the planner worked out about a call.  It never leaves the backend. */
typedef struct LivePlan
{
	int32 vl_len_;
	int64 id;
	const Operator *op;
	Oid value_type; /* as the call has it; the store's may differ */
	Oid result_type;
	bool is_bare; /* may its values be text only because nothing gave them a type? */
	bool has_time;
	int nkeys;
	Oid key_types[STORE_MAX_KEY_COLUMNS];

	/* The parameters that live_begin is given, and those that are evaluated only if wanted. */
	int neager;
	int ndeferred;
	uint8 eager[OPERATOR_MAX_PARAMETERS];
	uint8 deferred[OPERATOR_MAX_PARAMETERS];
	int last_position; /* of the last deferred one, in the live signature */
} LivePlan;

/* A call, fitted to one definition of one store.  A NULL converter has nothing to do. */
typedef struct LiveBinding
{
	OperatorCall call;
	uint64 generation;
	Converter *to_state;
	Converter *to_column; /* applies the typmod and domain of the store's "value" */
	Converter *from_state;
	int16 result_typlen;
	bool result_by_value;
	Converter *to_key[FLEXIBLE_ARRAY_MEMBER];
} LiveBinding;

extern compat_noreturn void live_refuse_key(void);
extern LiveBinding *live_bind(const LivePlan *plan, const Store *store);

#endif /* STREAM_STATE_FORMS_LIVE_BIND_H */

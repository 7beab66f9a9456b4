/*
 * materialize.c
 *		The SQL functions that create, refresh and explain a target.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/catalog.h"
#include "objects/link.h"
#include "store/store.h"
#include "views/ddl/layout.h"
#include "views/ddl/meaning.h"
#include "views/ddl/repair.h"
#include "views/plan/analyze.h"
#include "views/plan/chain.h"
#include "views/plan/costs.h"
#include "views/plan/pipeline.h"
#include "views/plan/purity.h"
#include "views/upkeep/affected.h"
#include "views/upkeep/capture.h"
#include "views/upkeep/locks.h"
#include "views/upkeep/target.h"

static void
check_call(FunctionCallInfo fcinfo, const char *function)
{
	store_require_preload();
	PreventCommandIfReadOnly(psprintf("%s()", function));
	for (int i = 0; i < PG_NARGS(); i++)
	{
		if (PG_ARGISNULL(i))
			ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
							errmsg("arguments of %s must not be null", function)));
	}
}

static void
check_view(Oid view)
{
	if (get_rel_relkind(view) == '\0')
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation with OID %u does not exist", view)));
	if (get_rel_relkind(view) != RELKIND_VIEW)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not a view", get_rel_name(view)),
						errhint("Write the query as a plain view, with CREATE VIEW.")));
	if (pg_class_aclcheck(view, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_VIEW, get_rel_name(view));
	if (get_rel_persistence(view) == RELPERSISTENCE_TEMP)
		analyze_refuse(view, "It is temporary, or reads a temporary table.",
					   "Use a permanent view of logged tables.");
}

/* The costs of a view's steps, each followed by those that are due to one of these targets of it.
 */
static List *
describe_costs(const Analysis *whole, List *targets)
{
	List *costs = NIL;
	ListCell *step;
	ListCell *cell;

	foreach(step, chain_split(whole))
	{
		const Analysis *analysis = lfirst(step);
		const Pipeline *pipeline = pipeline_build(analysis);

		costs = list_concat(costs, costs_describe(analysis, pipeline));
		foreach(cell, targets)
		{
			Oid target = lfirst_oid(cell);
			const char *index;

			if (list_length(target_with_steps(list_make1_oid(target))) == analysis->step + 1 &&
				(analysis->is_hidden == (affected_last_step(target) != target)) &&
				(index = layout_missing_index(analysis, pipeline, target)) != NULL)
				costs = costs_add_target_index(costs, pipeline, target, index);
		}
	}
	return costs;
}

static void
notify_of_costs(const Analysis *analysis, Oid target)
{
	ListCell *cell;

	foreach(cell, describe_costs(analysis, target_with_steps(list_make1_oid(target))))
	{
		const StepCost *cost = lfirst(cell);

		if (cost->grows)
			ereport(NOTICE,
					(errmsg("the cost of \"%s\" grows with a key's history at this step: %s",
							get_rel_name(analysis->view), cost->step),
					 errdetail("An append %s. A late row %s.", cost->append, cost->late_row),
					 cost->advice != NULL ? errhint("%s", cost->advice) : 0));
	}
}

PG_FUNCTION_INFO_V1(views_materialize);

Datum
views_materialize(PG_FUNCTION_ARGS)
{
	Analysis *analysis;
	RangeVar *name;
	List *steps;
	Oid target;

	check_call(fcinfo, "materialize");
	check_view(PG_GETARG_OID(0));
	name = catalog_parse_name(text_to_cstring(PG_GETARG_TEXT_PP(1)));
	if (isAnyTempNamespace(get_namespace_oid(name->schemaname, false)))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("a target cannot be temporary"),
				 errhint("Create it in another schema.")));

	analysis = meaning_analyze_view(PG_GETARG_OID(0));
	purity_check(analysis);
	steps = chain_split(analysis);
	locks_stop_writers(linitial(steps));
	target = layout_create(steps, name, PG_GETARG_BOOL(2));
	notify_of_costs(analysis, target);
	PG_RETURN_OID(target);
}

static void
refresh_step(Oid target, bool rebuild)
{
	if (rebuild)
		target_invalidate(target);
	if (!repair_target(target, false) && (rebuild || OidIsValid(target_open(target)->links.log)))
		capture_refresh(target, rebuild);
}

PG_FUNCTION_INFO_V1(views_refresh);

Datum
views_refresh(PG_FUNCTION_ARGS)
{
	Oid target = PG_GETARG_OID(0);
	bool rebuild = PG_GETARG_BOOL(1);
	uint64 held = target_position();
	ListCell *cell;

	check_call(fcinfo, "refresh");
	catalog_require_owner(target);
	foreach(cell, target_with_steps(list_make1_oid(target)))
		refresh_step(lfirst_oid(cell), rebuild);
	meaning_warn_if_impure(target);
	target_release(held);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(views_explain);

/* Refuses what materialize would, except that a missing index is only advised. */
Datum
views_explain(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Analysis *analysis;
	List *targets;
	ListCell *cell;

	check_view(PG_GETARG_OID(0));
	analysis = analyze_view(PG_GETARG_OID(0));
	purity_check(analysis);
	targets = affected_among(link_sources(analysis->view, LINK_VIEW));
	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, describe_costs(analysis, targets))
	{
		const StepCost *cost = lfirst(cell);
		Datum values[] = {CStringGetTextDatum(cost->step), CStringGetTextDatum(cost->append),
						  CStringGetTextDatum(cost->late_row), BoolGetDatum(cost->grows),
						  CStringGetTextDatum(cost->advice != NULL ? cost->advice : "")};
		bool isnull[] = {false, false, false, false, cost->advice == NULL};

		tuplestore_putvalues(result->setResult, result->setDesc, values, isnull);
	}
	PG_RETURN_VOID();
}

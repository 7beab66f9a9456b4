/*
 * jobs.c
 *		The list of a store's background jobs.
 */
#include "postgres.h"

#include "store/jobs/expiring.h"
#include "store/jobs/jobs.h"
#include "store/jobs/merging.h"
#include "store/jobs/warming.h"
#include "store/memory/notify.h"

/* Call after DDL on a store, because the checks go by a copy of its settings. */
void
jobs_note_definition(Oid relid)
{
	registry_forget_description(relid);
	job_request_at_commit(&expiring_job.kind, relid, JOB_SOON);
}

void
jobs_init(void)
{
	job_register_kind(&warming_load_job.kind);
	notify_register_kind(&warming_survey_job.kind);
	notify_register_kind(&expiring_job.kind);
	notify_register_kind(&expiring_retry_job.kind);
	notify_register_kind(&merging_job.kind);
	notify_register_kind(&merging_vacuum_job.kind);
}

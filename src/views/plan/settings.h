/*
 * settings.h
 *		The settings that upkeep runs with.
 */
#ifndef STREAM_STATE_VIEWS_PLAN_SETTINGS_H
#define STREAM_STATE_VIEWS_PLAN_SETTINGS_H

#include "utils/reltrigger.h"

#include "views/plan/uses.h"

typedef struct Setting
{
	const char *name;
	const char *value;
} Setting;

typedef struct Settings
{
	List *pinned;			/* of Setting */
	const Setting *missing; /* one that the view needs and this server rejects, or NULL */
} Settings;

extern List *settings_record(void);
extern Settings settings_choose(const Trigger *guard, const Uses *uses);
extern void settings_require(const Settings *settings, const char *target);
extern void settings_apply(const Settings *settings);

#endif /* STREAM_STATE_VIEWS_PLAN_SETTINGS_H */

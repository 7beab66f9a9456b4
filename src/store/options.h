/*
 * options.h
 *		A store's settings, which are its foreign table's options.
 */
#ifndef STREAM_STATE_OPTIONS_H
#define STREAM_STATE_OPTIONS_H

#include "store/store.h"

/*
 * How version 0.1 spelled its default max_ahead of a day.  A store that is restored with that takes
 * the present default, so a day that a user asks for is spelled otherwise.
 */
#define OPTIONS_FORMER_MAX_AHEAD "P1D"
#define OPTIONS_CHOSEN_DAY "PT24H"

extern const char *const options_clocks[];
extern const char *const options_late_policies[];

extern int options_choose(const char *name, const char *given, const char *const *choices);
extern char *options_interval_text(const Interval *interval);
extern void options_set(Oid relid, const char *name, const char *value);
extern void options_migrate(const Store *store);
extern void options_read(Store *store, List *options);

#endif /* STREAM_STATE_OPTIONS_H */

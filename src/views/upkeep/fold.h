/*
 * fold.h
 *		Running the rows of one key through all of a view's stages.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_FOLD_H
#define STREAM_STATE_VIEWS_UPKEEP_FOLD_H

#include "views/upkeep/output.h"
#include "views/upkeep/step.h"

typedef struct Fold Fold;

extern Fold *fold_begin(Target *target, Output *output);
extern void fold_end(Fold *fold);
extern Step *fold_first(const Fold *fold);
extern void fold_set_quiet(Fold *fold, bool quiet);
extern void fold_reset(Fold *fold);
extern uint64 fold_format(const Fold *fold);
extern void fold_load(Fold *fold, StringInfo state);
extern bool fold_is_bulky(const Fold *fold);
extern void fold_save(Fold *fold, StringInfo state);
extern bool fold_flush(Fold *fold);
extern void fold_finish(Fold *fold);
extern bool fold_find_pending(const Fold *fold, Values *position);

#endif /* STREAM_STATE_VIEWS_UPKEEP_FOLD_H */

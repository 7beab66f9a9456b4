/*
 * commit.h
 *		What one writer does before and after its transaction's commit record.
 */
#ifndef STREAM_STATE_COMMIT_H
#define STREAM_STATE_COMMIT_H

#include "store/xact/writer.h"

extern void commit_write(Writer *writer);
extern void commit_publish(Writer *writer);
extern void commit_reserve_prepared(Writer *writer);
extern void commit_hand_over(Writer *writer);

#endif /* STREAM_STATE_COMMIT_H */

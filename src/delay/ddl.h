/*
 * ddl.h
 *		Creating a queue, and making its clock follow it through DDL.
 */
#ifndef STREAM_STATE_DELAY_DDL_H
#define STREAM_STATE_DELAY_DDL_H

extern void delay_init(void);

#endif /* STREAM_STATE_DELAY_DDL_H */

/*
 * scheduler.h: the journal's own thread. It hands ready changes to the senders, flushes and trims
 * the log, and keeps the table of outcomes within its bound.
 *
 * A change is on the disk before it is sent. Otherwise a power cut could leave a log that repeats a
 * delete, and lacks the write that came after it. So is the end of any change that it has waited
 * for, which a replay would otherwise send again, and take its successor for a conflict.
 */
#pragma once

#include "journal_state.h"

int scheduler_start(struct journal *journal);

/* Wait for the changes that are being sent, and remove the log if the queue is empty. */
void scheduler_stop(struct journal *journal);

/* replay.h: rebuilding the queue from the log that an earlier mount has left. */
#pragma once

#include "journal_state.h"

/*
 * Call this before any other thread uses the journal. If records are missing, nothing is sent,
 * because a delete could then outlive the copy that it depended on. The files that are intact
 * become kept changes instead. After an error the log stays as it is, for another attempt.
 */
int replay_log(struct journal *journal, struct err *err);

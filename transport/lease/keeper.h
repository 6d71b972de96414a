/*
 * keeper.h: the work on leases that no caller waits for. The keeper renews those that are held,
 * gives back those that are not needed any more, and removes those of nodes that have died.
 */
#pragma once

#include "table.h"

int keeper_start(struct lease_table *table);
void keeper_stop(struct lease_table *table);

/* Start whatever is due for @lease now, without waiting for the keeper's next round. */
void keeper_visit_locked(struct lease *lease) REQUIRES(lease_lock);

/* Look for leases that dead nodes have left behind, unless that has been done lately. */
void keeper_sweep_locked(struct lease_table *table) REQUIRES(lease_lock);

#include "close_rule.h"

#include "caller.h"

static void record_change(struct open_users *users)
{
	users->changed = true;
	*users->last_changer = users->opener;
}

void close_rule_record_open(struct open_users *users, pid_t thread, bool truncated)
{
	users->opener = caller_process(thread);
	if (truncated)
		record_change(users);
}

static bool is_writer(const struct open_users *users, pid_t process)
{
	for (unsigned i = 0; i < MIN(users->writers_added, OPEN_WRITERS_MAX); i++)
		if (users->writers[i] == process)
			return true;
	return false;
}

/*
 * Record @process as a writer, reusing the slot of a writer that has exited if there is one. A loop
 * in a shell script can start any number of writers, but only a few are alive at a time.
 */
static void add_writer(struct open_users *users, pid_t process)
{
	for (unsigned i = 0; i < MIN(users->writers_added, OPEN_WRITERS_MAX); i++) {
		pid_t old = users->writers[i];

		if (old && !caller_belongs_to(old, old) &&
		    atomic_compare_exchange_strong(&users->writers[i], &old, process))
			return;
	}
	users->writers[users->writers_added++ % OPEN_WRITERS_MAX] = process;
}

void close_rule_record_write(struct open_users *users, pid_t thread, uint64_t bytes)
{
	pid_t process;

	record_change(users);
	users->written += bytes;
	if (thread == users->last_thread || caller_belongs_to(thread, users->opener))
		return;
	process = caller_process(thread);
	if (process && !is_writer(users, process))
		add_writer(users, process);
	users->last_thread = thread;
}

/*
 * Whether another program is rewriting the file, and nothing was changed through this open(2), as
 * when touch(1) opens the file. Closing such a handle must not commit the half-written file. And if
 * the closing process has been killed, that must not make the rewrite fail.
 */
static bool is_unrelated_to_rewrite(const struct open_users *users, const struct close_facts *facts)
{
	return facts->rewriting && facts->writers > 1 && !users->changed &&
	       *users->last_changer != users->opener;
}

/*
 * Decide for the process that opened the file. Its close commits, unless the process still has a
 * duplicate of the descriptor. /proc cannot tell a duplicate from a second open(2) of the same
 * file, so a descriptor that we find counts as a duplicate only if the file has just one handle
 * open for writing.
 */
static struct close_decision decide_for_opener(struct open_users *users,
					       const struct close_facts *facts)
{
	enum caller_descriptor descriptor =
		caller_find_descriptor(facts->thread, facts->device, facts->inode);

	if (descriptor == DESCRIPTOR_FOUND && facts->writers == 1)
		return (struct close_decision){ .flush = FILE_FLUSH_NOTHING };
	users->opener_closed = true;
	if (descriptor == DESCRIPTOR_NONE)
		return (struct close_decision){ .flush = FILE_FLUSH_ALL, .opener_done = true };
	return (struct close_decision){ .flush = FILE_FLUSH_WRITES };
}

/*
 * Decide whether a close commits, for a process that has written through an inherited descriptor.
 * While the opener still has the file open, the first close by any such writer commits, so that
 * `sh -c 'cat a >f'` is told of a failure. A later close commits only if the total bytes written
 * have doubled since that commit, so that a loop of many commands takes linear time.
 */
static enum file_flush decide_for_writer(struct open_users *users)
{
	uint64_t written = users->written;

	if (!users->opener_closed && written < users->commit_at)
		return FILE_FLUSH_NOTHING;
	users->commit_at = 2 * written;
	return FILE_FLUSH_WRITES;
}

struct close_decision close_rule_decide(struct open_users *users, const struct close_facts *facts)
{
	pid_t process = caller_belongs_to(facts->thread, users->opener)
				? users->opener
				: caller_process(facts->thread);
	struct close_decision decision = { .flush = FILE_FLUSH_WRITES };

	if (!process)
		return decision;
	if (process == users->opener)
		decision = decide_for_opener(users, facts);
	else if (!is_writer(users, process))
		return (struct close_decision){ .flush = FILE_FLUSH_NOTHING };
	else if (users->opener)
		decision.flush = decide_for_writer(users);
	if (is_unrelated_to_rewrite(users, facts))
		decision.flush = FILE_FLUSH_NOTHING;
	else if (facts->rewriting)
		decision.writer_killed = caller_state(facts->thread) == CALLER_KILLED;
	return decision;
}

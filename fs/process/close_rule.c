#include "close_rule.h"

#include "caller.h"

static void note_change(struct open_users *users)
{
	users->changed = true;
	*users->last_changer = users->opener;
}

void users_note_open(struct open_users *users, pid_t thread, bool truncated)
{
	users->opener = caller_process(thread);
	if (truncated)
		note_change(users);
}

static bool is_writer(const struct open_users *users, pid_t process)
{
	for (unsigned i = 0; i < MIN(users->writers_added, OPEN_WRITERS_MAX); i++)
		if (users->writers[i] == process)
			return true;
	return false;
}

/* A loop in a shell has any number of writers, but few at a time. */
static void add_writer(struct open_users *users, pid_t process)
{
	for (unsigned i = 0; i < MIN(users->writers_added, OPEN_WRITERS_MAX); i++) {
		pid_t old = users->writers[i];

		if (old && !caller_is_in(old, old) &&
		    atomic_compare_exchange_strong(&users->writers[i], &old, process))
			return;
	}
	users->writers[users->writers_added++ % OPEN_WRITERS_MAX] = process;
}

void users_note_write(struct open_users *users, pid_t thread, uint64_t bytes)
{
	pid_t process;

	note_change(users);
	users->written += bytes;
	if (thread == users->last_thread || caller_is_in(thread, users->opener))
		return;
	process = caller_process(thread);
	if (process && !is_writer(users, process))
		add_writer(users, process);
	users->last_thread = thread;
}

/* Such as touch(1). It has no part in another program's rewrite, to publish it or to spoil it. */
static bool is_bystander(const struct open_users *users, const struct close_facts *facts)
{
	return facts->rewriting && facts->writers > 1 && !users->changed &&
	       *users->last_changer != users->opener;
}

/* /proc shows a second open(2) of the file just as it does a copy of this one. */
static struct close_verdict judge_opener(struct open_users *users, const struct close_facts *facts)
{
	enum caller_holds holds = caller_holds(facts->thread, facts->device, facts->inode);

	if (holds == CALLER_HOLDS_IT && facts->writers == 1)
		return (struct close_verdict){ .flush = FILE_FLUSH_NOTHING };
	users->opener_let_go = true;
	if (holds == CALLER_HOLDS_NONE)
		return (struct close_verdict){ .flush = FILE_FLUSH_ALL, .opener_done = true };
	return (struct close_verdict){ .flush = FILE_FLUSH_WRITES };
}

/* So `sh -c 'cat a >f'` hears of a failure, and a loop of commands uploads twice the file at most.
 */
static enum file_flush judge_writer(struct open_users *users)
{
	uint64_t written = users->written;

	if (!users->opener_let_go && written < users->commit_at)
		return FILE_FLUSH_NOTHING;
	users->commit_at = 2 * written;
	return FILE_FLUSH_WRITES;
}

struct close_verdict users_note_close(struct open_users *users, const struct close_facts *facts)
{
	pid_t process = caller_is_in(facts->thread, users->opener) ? users->opener
								   : caller_process(facts->thread);
	struct close_verdict verdict = { .flush = FILE_FLUSH_WRITES };

	if (!process)
		return verdict;
	if (process == users->opener)
		verdict = judge_opener(users, facts);
	else if (!is_writer(users, process))
		return (struct close_verdict){ .flush = FILE_FLUSH_NOTHING };
	else if (users->opener)
		verdict.flush = judge_writer(users);
	if (is_bystander(users, facts))
		verdict.flush = FILE_FLUSH_NOTHING;
	else if (facts->rewriting)
		verdict.writer_killed = caller_fate(facts->thread) == CALLER_KILLED;
	return verdict;
}

#include "source_watch.h"

void journal_watch_source(struct journal *journal, const char *scope, struct journal_watch *watch)
{
	if (journal) {
		LOCK_GUARD(&journal->lock);

		*watch = (struct journal_watch){ .scope = scope };
		DL_APPEND(journal->source_watches, watch);
	}
}

void journal_unwatch_source(struct journal *journal, struct journal_watch *watch)
{
	if (journal) {
		LOCK_GUARD(&journal->lock);

		DL_DELETE(journal->source_watches, watch);
	}
}

void source_watch_note_failure_locked(struct journal *journal, const char *source, int error)
{
	for (struct journal_watch *watch = journal->source_watches; watch; watch = watch->next)
		if (scope_covers(watch->scope, source))
			watch->error = error;
}

int source_watch_check_locked(struct journal *journal, struct store_req *req)
{
	for (const struct journal_watch *watch = journal->source_watches; watch;
	     watch = watch->next)
		if (watch->error && scope_covers(watch->scope, req->key))
			return err_set(&req->reply.err, -EIO,
				       "a copy that was to be made of it has failed");
	return 0;
}

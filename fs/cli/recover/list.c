#include "list.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "cache/journal.h"
#include "control/status_json.h"

struct kept_listing {
	const struct kept_source *source;
	json_t *array; /* the JSON output, or NULL for text output */
	unsigned shown, others, unreadable;
};

/*
 * Escape control characters: file names and the store's messages could contain terminal commands.
 */
static void print_text(const char *text)
{
	char *escaped = malloc(ESCAPED_SIZE(strlen(text)));

	if (escaped) {
		escape_controls(text, escaped);
		fputs(escaped, stdout);
	}
	free(escaped);
}

static void print_bytes(const struct kept *kept)
{
	static const char *const places[KEPT_KINDS] = {
		[KEPT_ON_DISK] = "on disk", [KEPT_UNCHANGED] = "unchanged",
		[KEPT_ZEROS] = "of zeros",  [KEPT_UPLOADED] = "in an open upload",
		[KEPT_LOST] = "LOST",
	};
	char separator = ':';

	printf("    size   %s", size_text(kept->size).text);
	for (enum kept_kind kind = 0; kind < KEPT_KINDS; kind++) {
		if (!kept_bytes(kept, kind))
			continue;
		printf("%c %s %s", separator, size_text(kept_bytes(kept, kind)).text, places[kind]);
		separator = ',';
	}
	putchar('\n');
}

static void print_change(const struct kept_listing *listing, const struct kept *kept)
{
	printf("%s  ", kept_id(kept));
	print_text(kept->key);
	if (listing->source->mount < 0) {
		fputs("\n    from   ", stdout);
		/*
		 * The origin (endpoint, bucket and prefix) starts with the endpoint's length and a
		 * colon. Skip those, as they mean nothing to the user.
		 */
		print_text(kept->origin + strspn(kept->origin, "0123456789:"));
	}
	printf("\n    why    %s%s", kept_cause_text(kept->cause), kept->error ? ": " : "");
	print_text(kept->error ?: "");
	putchar('\n');
	print_bytes(kept);
	if (kept->cause == KEPT_OUTAGE)
		puts("    next   a mount stores it by itself, if it can within an hour of the "
		     "failure");
}

static int add_change(json_t *array, const struct kept *kept)
{
	json_t *bytes = json_object();
	int ret = 0;

	for (enum kept_kind kind = 0; kind < KEPT_KINDS; kind++)
		ret |= json_object_set_new(bytes, kept_kind_name(kind),
					   json_integer(kept_bytes(kept, kind)));
	ret |= json_array_append_new(
		array, json_pack("{so so so sf ss so sI so}", "id", json_text(kept_id(kept)), "key",
				 json_text(kept->key), "origin", json_text(kept->origin), "time",
				 (double)kept->time / SEC, "cause", kept_cause_name(kept->cause),
				 "error", json_text(kept->error ?: ""), "size",
				 (json_int_t)kept->size, "bytes", bytes));
	return ret ? -ENOMEM : 0;
}

static int list_one(void *context, const char *path, const struct kept *kept, int error)
{
	struct kept_listing *listing = context;

	if (!kept) {
		log_error("cannot read %s: %s", path,
			  error == -EPROTO    ? "a later release wrote it"
			  : error == -EBADMSG ? "it is damaged"
					      : strerror(-error));
		listing->unreadable++;
		return 0;
	}
	if (!kept_source_includes(listing->source, kept)) {
		listing->others++;
		return 0;
	}
	listing->shown++;
	if (listing->array)
		return add_change(listing->array, kept);
	print_change(listing, kept);
	return 0;
}

static void print_ending(const struct kept_listing *listing)
{
	const struct kept_source *source = listing->source;

	if (!listing->shown && source->mount >= 0)
		puts("Nothing is kept.");
	else if (!listing->shown)
		puts("That is not a mount, and nothing is kept in it. A mount keeps changes in "
		     "its\n"
		     "cache_dir, or else in $TMPDIR or /var/tmp.");
	if (!listing->others)
		return;
	printf("Other endpoints, buckets or prefixes have %u: run \"s3rdmafs recover ",
	       listing->others);
	print_text(source->location.dir);
	puts("\".");
}

int recover_list(const struct kept_source *source, bool as_json, struct err *err)
{
	struct kept_listing listing = { source, as_json ? json_array() : NULL };
	int ret = as_json && !listing.array ? -ENOMEM
					    : kept_scan(source->location.dir,
							source->location.owner, list_one, &listing);

	if (!ret && as_json && json_dumpf(listing.array, stdout, JSON_INDENT(2)) == 0)
		putchar('\n');
	else if (!ret && !as_json)
		print_ending(&listing);
	json_decref(listing.array);
	if (source->mount < 0 && journal_exists_in(source->location.dir, source->location.owner))
		log_warn(
			"it also has a journal of commit=background, whose changes are not listed; "
			"do not delete it, but mount with this cache_dir to store them");
	if (ret)
		return err_nomem(err);
	if (fflush(stdout) || ferror(stdout))
		return err_sys(err, "standard output");
	return listing.unreadable ? err_set(err, -EBADMSG, "the list may not be complete") : 0;
}

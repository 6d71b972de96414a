/* docs/contributing/formats.md has the format of an origin, and of the record of origins. */
#include "cache/origin.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "cache/kept.h"
#include "disk/journal_dir.h"
#include "disk/upload_record.h"
#include "transport/s3.h"

#define RECORD_NAME "origins-1" /* the digit is the version of its format */
#define CRC_DIGITS 8
#define FOREIGN_MARK "!" /* before a URL that has led to another store */

struct origin_parts {
	struct origin_endpoint {
		const char *url; /* not terminated, and without trailing slashes */
		size_t len;
	} endpoints[S3_SERVERS_MAX];
	unsigned count;
	const char *location; /* "/BUCKET/PREFIX" */
};

/* An origin with our bucket and prefix. */
struct origin_candidate {
	char *origin;
	uint64_t endpoints;	  /* 0 unless they are all in our list */
	uint64_t first;		  /* the first of them, on which a mount starts unless it is down */
	uint64_t proven, foreign; /* by the record, these lead to its store, and to another */
	bool has_unstored_changes; /* kept ones, or a journal */
};

struct origin_history {
	const char *cache_dir, *own_origin;
	struct origin_parts own;
	struct origin_candidate *candidates; /* the oldest first */
	size_t count;
	struct origin_candidate *chosen;
	bool out_of_memory;
};

static bool split_origin(const char *origin, struct origin_parts *out)
{
	char *colon;
	size_t len = strtoul(origin, &colon, 10);
	const char *end;

	if (*colon != ':' || len > strlen(colon + 1))
		return false;
	out->location = colon + 1 + len;
	out->count = 0;
	for (const char *url = colon + 1; url < out->location; url = end + 1) {
		if (out->count == S3_SERVERS_MAX)
			return false;
		end = memchr(url, *S3_ENDPOINT_SEPARATOR, out->location - url) ?: out->location;
		for (len = end - url; len && url[len - 1] == '/';)
			len--;
		out->endpoints[out->count++] = (struct origin_endpoint){ url, len };
	}
	return out->count;
}

/* Where @endpoint is in our list: nowhere, in one place, or in several if it is repeated. */
static uint64_t mask_of(const struct origin_history *history, struct origin_endpoint endpoint)
{
	uint64_t mask = 0;

	for (unsigned i = 0; i < history->own.count; i++) {
		const struct origin_endpoint *own = &history->own.endpoints[i];

		if (own->len == endpoint.len && !memcmp(own->url, endpoint.url, own->len))
			mask |= (uint64_t)1 << i;
	}
	return mask;
}

/* Find or add the candidate for @origin. Return: NULL if it is of another bucket or prefix. */
static struct origin_candidate *consider(struct origin_history *history, const char *origin)
{
	struct origin_candidate candidate = { 0 }, *grown;
	struct origin_parts parts;

	for (size_t i = 0; i < history->count; i++)
		if (strcmp(history->candidates[i].origin, origin) == 0)
			return &history->candidates[i];
	if (!split_origin(origin, &parts) || strcmp(parts.location, history->own.location) != 0)
		return NULL;
	for (unsigned i = 0; i < parts.count; i++) {
		uint64_t mask = mask_of(history, parts.endpoints[i]);

		if (!mask) {
			candidate.endpoints = 0;
			break;
		}
		candidate.first = candidate.first ?: mask;
		candidate.endpoints |= mask;
	}
	grown = reallocarray(history->candidates, history->count + 1, sizeof(*grown));
	history->candidates = grown ?: history->candidates;
	candidate.origin = grown ? strdup(origin) : NULL;
	if (!candidate.origin) {
		history->out_of_memory = true;
		return NULL;
	}
	grown[history->count] = candidate;
	return &grown[history->count++];
}

/* A line is "CRC ORIGIN ENDPOINT". A damaged one is ignored. */
static void parse_line(struct origin_history *history, char *line)
{
	char *origin, *url;
	uint32_t crc = strtoul(line, &origin, 16);
	struct origin_candidate *candidate;
	uint64_t *set;

	if (origin != line + CRC_DIGITS || *origin++ != ' ' ||
	    crc != cache_crc32c(origin, strlen(origin)))
		return;
	url = origin;
	strsep(&url, " ");
	if (!url || uri_decode(origin, false) || uri_decode(url, false))
		return;
	candidate = consider(history, origin);
	if (!candidate)
		return;
	set = *url == *FOREIGN_MARK ? &candidate->foreign : &candidate->proven;
	url += *url == *FOREIGN_MARK;
	*set |= mask_of(history, (struct origin_endpoint){ url, strlen(url) });
}

static void read_record(struct origin_history *history, int user_dir)
{
	int fd = openat(user_dir, RECORD_NAME, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	char *line = NULL;
	size_t room = 0;

	if (!file) {
		if (errno != ENOENT)
			log_warn("cannot read " RECORD_NAME " in %s: %s", history->cache_dir,
				 strerror(errno));
		if (fd >= 0)
			close(fd);
		return;
	}
	while (getline(&line, &room, file) > 0) {
		line[strcspn(line, "\n")] = '\0';
		parse_line(history, line);
	}
	free(line);
	fclose(file);
}

static void consider_upload(void *context, const char *origin)
{
	consider(context, origin);
}

static int consider_kept(void *context, const char *path, const struct kept *kept, int error)
{
	struct origin_candidate *candidate = kept ? consider(context, kept->origin) : NULL;

	if (candidate)
		candidate->has_unstored_changes = true;
	return 0;
}

static int find_candidates(struct origin_history *history, const struct disk_config *config)
{
	struct err ignored; /* cache_create() reports a cache_dir that cannot be used */
	int ret, user_dir = config->dir ? cache_dir_open(config->dir, &ignored) : -1;

	if (user_dir >= 0) {
		read_record(history, user_dir);
		upload_record_origins(user_dir, consider_upload, history);
		for (size_t i = 0; i < history->count; i++)
			history->candidates[i].has_unstored_changes =
				journal_dir_has_log(user_dir, history->candidates[i].origin);
		close(user_dir);
	}
	ret = kept_scan(disk_base_dir(config), geteuid(), consider_kept, history);
	return history->out_of_memory ? -ENOMEM : ret;
}

int origin_history_load(const struct disk_config *config, struct origin_history **out)
{
	struct origin_history *history = calloc(1, sizeof(*history));
	int ret = 0;

	if (!history)
		return -ENOMEM;
	history->cache_dir = config->dir;
	history->own_origin = config->origin;
	/* The S3 client refuses a list of endpoints that cannot be split, and says why. */
	if (split_origin(config->origin, &history->own))
		ret = find_candidates(history, config);
	if (ret)
		origin_history_free(history);
	else
		*out = history;
	return ret;
}

void origin_history_free(struct origin_history *history)
{
	for (size_t i = 0; i < history->count; i++)
		free(history->candidates[i].origin);
	free(history->candidates);
	free(history);
}

/* An origin that is not in the record is taken to belong to the store at its first endpoint. */
static uint64_t trusted_endpoints(const struct origin_candidate *candidate)
{
	return candidate->proven ?: candidate->first;
}

/*
 * Choose for a mount that starts on one of the endpoints in @first. Its own origin is best, then
 * the one with the most endpoints, and then the oldest. So a list keeps the origin that it has had.
 */
static struct origin_candidate *best_candidate(const struct origin_history *history, uint64_t first)
{
	struct origin_candidate *best = NULL;
	unsigned most = 0;

	for (size_t i = 0; i < history->count; i++) {
		struct origin_candidate *each = &history->candidates[i];
		unsigned shared = __builtin_popcountll(each->endpoints);

		if (!(first & ~(each->foreign & ~each->proven)))
			continue;
		if (strcmp(each->origin, history->own_origin) == 0)
			return each;
		if (shared > most &&
		    (shared == history->own.count || trusted_endpoints(each) & first)) {
			best = each;
			most = shared;
		}
	}
	return best;
}

uint64_t origin_preferred_endpoints(const struct origin_history *history)
{
	const struct origin_candidate *best = best_candidate(history, UINT64_MAX);

	return best ? trusted_endpoints(best) : 0;
}

static void warn_of_other_origins(const struct origin_history *history)
{
	for (size_t i = 0; i < history->count; i++) {
		const struct origin_candidate *each = &history->candidates[i];
		const char *list = strchr(each->origin, ':') + 1;

		if (each != history->chosen && each->has_unstored_changes)
			log_warn("some kept or queued changes may be for another store, and are "
				 "left alone; to store them, mount with endpoint=%.*s",
				 (int)(strlen(list) - strlen(history->own.location)), list);
	}
}

/*
 * Begin the mount's own origin. If that belongs to another store than the endpoint in @first leads
 * to, use the origin that a mount with only that endpoint has.
 */
static struct origin_candidate *begin_origin(struct origin_history *history, uint64_t first)
{
	struct origin_endpoint endpoint = history->own.endpoints[__builtin_ctzll(first)];
	struct origin_candidate *begun = consider(history, history->own_origin);
	char *alone;

	if (begun && begun->foreign & first) {
		log_warn("%.*s has led to another store than the other endpoints; check endpoint=",
			 (int)endpoint.len, endpoint.url);
		if (asprintf(&alone, "%zu:%.*s%s", endpoint.len, (int)endpoint.len, endpoint.url,
			     history->own.location) < 0)
			return NULL;
		begun = consider(history, alone);
		free(alone);
	}
	if (begun)
		begun->first = first;
	return begun;
}

const char *origin_choose(struct origin_history *history, uint64_t first)
{
	history->chosen = best_candidate(history, first) ?: begin_origin(history, first);
	warn_of_other_origins(history);
	return history->chosen ? history->chosen->origin : NULL;
}

/* A line starts with its newline, so that one that a crash cuts short does not spoil the next. */
static void format_line(struct strbuf *out, const char *origin, const char *mark,
			struct origin_endpoint endpoint)
{
	struct strbuf url = { 0 }, line = { 0 };

	strbuf_add(&url, endpoint.url, endpoint.len);
	uri_encode_path(&line, origin);
	strbuf_printf(&line, " %s", mark);
	uri_encode_path(&line, strbuf_str(&url));
	strbuf_printf(out, "\n%0*x %s", CRC_DIGITS, cache_crc32c(strbuf_str(&line), line.len),
		      strbuf_str(&line));
	out->failed |= url.failed || line.failed;
	strbuf_free(&url);
	strbuf_free(&line);
}

/* One write with O_APPEND needs no lock against other mounts. */
static int append_to_record(const char *cache_dir, const struct strbuf *lines, struct err *err)
{
	int ret = 0, fd, user_dir = cache_dir_open(cache_dir, err);

	if (user_dir < 0)
		return user_dir;
	fd = openat(user_dir, RECORD_NAME,
		    O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
	if (fd >= 0)
		errno = ENOSPC; /* which is what a short write means */
	if (fd < 0 || write(fd, lines->data, lines->len) != (ssize_t)lines->len || fdatasync(fd) ||
	    fsync(user_dir))
		ret = err_sys(err, "cannot write " RECORD_NAME);
	if (fd >= 0)
		close(fd);
	close(user_dir);
	return ret;
}

void origin_record(struct origin_history *history, uint64_t same_store, uint64_t other_store)
{
	struct origin_candidate *chosen = history->chosen;
	struct strbuf lines = { 0 };
	struct err err;

	if (!history->cache_dir || !chosen)
		return;
	/* Endpoints that agree only with each other may all belong to another store. */
	if (!(same_store & trusted_endpoints(chosen))) {
		same_store = trusted_endpoints(chosen);
		other_store = 0;
	}
	same_store &= ~chosen->proven;
	other_store &= ~(same_store | chosen->proven | chosen->foreign);
	if (!(same_store | other_store))
		return;
	for (unsigned i = 0; i < history->own.count; i++)
		if ((same_store | other_store) >> i & 1)
			format_line(&lines, chosen->origin,
				    other_store >> i & 1 ? FOREIGN_MARK : "",
				    history->own.endpoints[i]);
	if (lines.failed ? err_nomem(&err) : append_to_record(history->cache_dir, &lines, &err)) {
		log_warn("cache_dir %s: %s; a mount with other endpoints may not find its data",
			 history->cache_dir, err.msg);
	} else {
		chosen->proven |= same_store;
		chosen->foreign |= other_store;
	}
	strbuf_free(&lines);
}

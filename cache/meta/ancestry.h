/*
 * ancestry.h: which earlier versions of an object a version begins with, byte for byte. A commit
 * that only appends, or changes no bytes, records that behind its write id.
 * docs/contributing/formats.md has the format. There is no locking and no I/O.
 *
 * It is a version vector. A *writer* is one file on one mount, with a random name. It numbers its
 * commits, and keeps its name only while each of them builds on the one before. So one entry
 * vouches for all of a writer's earlier commits, however many. A copy that is appended to elsewhere
 * has another writer, or lacks the last commit of this one, and so cannot pass for the original.
 */
#pragma once

#include "transport/store.h"

enum {
	ANCESTRY_MAX = 16
};

/* One version. If it records no ancestry, it counts as commit 0 of a writer of its own. */
struct ancestor {
	uint64_t writer; /* 0 if the version has no write id */
	uint64_t commit;
	uint64_t etag; /* a hash of its ETag and size; 0 if that is not known */
};

/* The version itself, and then its ancestors, the latest first. */
struct ancestry {
	unsigned count;
	struct ancestor items[ANCESTRY_MAX];
};

/*
 * Describe the version that has @meta, @size and @etag, which is empty if it is not known. Other
 * tools copy metadata onto new bytes, so a record is ignored unless it was made for this write id,
 * size and modification time.
 */
void ancestry_read(const struct fields *meta, uint64_t size, const char *etag,
		   struct ancestry *out);

/*
 * Record @ancestry in @meta, which must have its final write id and modification time, for an
 * object of @size bytes. The oldest ancestors are left out if the metadata has no room for them.
 */
void ancestry_write(struct fields *meta, uint64_t size, const struct ancestry *ancestry);

/* Remove the record if @meta has outgrown the store's limit. */
void ancestry_make_room(struct fields *meta);

/* Make @ancestry that of the version @child, which begins with the one that it describes. */
void ancestry_add(struct ancestry *ancestry, struct ancestor child);

/*
 * Name a commit that builds on the version with the ancestry @base. @previous is the last commit
 * that its writer may have stored, or all zeros.
 */
struct ancestor ancestry_next(const struct ancestry *base, struct ancestor previous);

/* Whether the version with @ancestry is known to begin with all the bytes of @version. */
bool ancestry_includes(const struct ancestry *ancestry, struct ancestor version);

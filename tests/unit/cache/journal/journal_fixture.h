/*
 * journal_fixture.h: a journal over an in-memory store, behind a gate that can hold up or cut off
 * its writes. crash() destroys the cache while they are cut off, which leaves the log behind.
 */
#pragma once

#include "unit.h"

#include "cache/journal.h"
#include "cache/kept.h"
#include "memstore.h"

#define LABEL STORE_USER_META "label"

enum gate {
	OPEN,
	HELD,	 /* writes wait */
	CUT_OFF, /* they end as at an unmount; half of them after they have taken effect */
};

extern struct memstore mem;   /* behind the journal */
extern struct memstore model; /* for a test to send the same requests to */
extern struct store *store;   /* the journal */
extern struct cache *cache;
extern char dir[256]; /* its cache_dir */
extern _Atomic enum gate gate;
extern const char *_Atomic refused_key; /* writes to it get -EACCES */

int try_mount(enum commit_mode commit, struct cache **out);
void mount_as(enum commit_mode commit);
void crash(void);
int wait_for_all(void);
int set_up(void **state);
int tear_down(void **state);

/* Return: the key's ETag, or "" if it has no object. */
struct store_object look(struct store *in, const char *key);

/* Send @req with the condition that its key is as it is now, as a commit does. */
void commit(struct store *to, struct store_req req, const char *label);

void put(struct store *to, const char *key, const char *text);
bool copy(struct store *to, const char *from, const char *key, const char *label);
void unlink_key(struct store *to, const char *key);
void move(struct store *to, const char *from, const char *key);
void assert_holds(const char *key, const char *text);
int describe_kept(void *context, const char *path, const struct kept *kept, int error);
void assert_kept(const char *expected);

/* Nothing below "d/" is sent until the gate opens, since it has to wait for the marker. */
void hold_directory(void);

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

/* Random work through crashes, compared with a store that gets each request at once. */
#include "journal_fixture.h"

#include <stdio.h>

static void describe_object(struct store *in, const char *key, struct strbuf *out)
{
	struct store_object object = look(in, key);
	char text[64] = "";
	struct store_req get = { .op = STORE_GET,
				 .key = key,
				 .if_match = object.etag,
				 .data = { NULL, text, object.size },
				 .size = object.size };

	if (!*object.etag)
		return;
	assert_int_equal(store_call(in, &get), 0);
	strbuf_printf(out, "%s=%s(%s) ", key, text, fields_get(&get.reply.meta, LABEL) ?: "");
	store_req_fini(&get);
}

static void describe_listing(struct store *in, struct store_req list, struct strbuf *out)
{
	const struct store_page *page = &list.reply.page;

	for (store_call(in, &list);; store_next_page(in, &list)) {
		assert_int_equal(list.reply.result, 0);
		for (size_t i = 0; i < page->count; i++) {
			const struct store_entry *entry = &page->entries[i];
			char key[64];

			snprintf(key, sizeof(key), "%s%s", list.key, entry->name);
			if (*entry->object.etag)
				assert_string_equal(entry->object.etag, look(in, key).etag);
			strbuf_printf(out, "%s:%zu ", entry->name, (size_t)entry->object.size);
		}
		if (!page->next)
			break;
	}
	store_req_fini(&list);
}

static const char *const keys[] = { "a", "b", "c", "d/a", "d/b", "d/e/a", "d/e/b", "d0", "f/a" };
static const char *const prefixes[] = { "", "d/", "d/e/", "f/" };

static void assert_like_model(struct store *in, unsigned max_keys)
{
	struct strbuf texts[2] = { 0 };

	for (int i = 0; i < 2; i++) {
		struct store *each = i ? &model.store : in;

		for (size_t k = 0; k < ARRAY_SIZE(keys); k++)
			describe_object(each, keys[k], &texts[i]);
		for (size_t k = 0; k < 2 * ARRAY_SIZE(prefixes); k++)
			describe_listing(each,
					 (struct store_req){ .op = STORE_LIST,
							     .key = prefixes[k / 2],
							     .recursive = k % 2,
							     .max_keys = max_keys },
					 &texts[i]);
	}
	assert_string_equal(strbuf_str(&texts[0]), strbuf_str(&texts[1]));
	strbuf_free(&texts[0]);
	strbuf_free(&texts[1]);
}

static void random_step(struct store *to, uint64_t seed, unsigned step)
{
	const char *key = keys[pick(&seed, ARRAY_SIZE(keys))];
	const char *other = keys[pick(&seed, ARRAY_SIZE(keys))];
	uint64_t kind = pick(&seed, 10);
	char text[32];

	snprintf(text, sizeof(text), "step %u", step);
	if (kind < 3)
		put(to, key, text);
	else if (kind < 6)
		move(to, other, key);
	else if (kind < 7)
		copy(to, other, key, text);
	else if (kind < 8)
		copy(to, key, key, text);
	else
		unlink_key(to, key);
}

static void random_work_through_crashes_ends_like_the_model(void **state)
{
	uint64_t seed = 1;

	mem.page_size = 3;
	for (unsigned step = 0; step < 1500; step++) {
		uint64_t step_seed = pick(&seed, UINT32_MAX) + 1, event = pick(&seed, 100);

		random_step(store, step_seed, step);
		random_step(&model.store, step_seed, step);
		if (event < 25)
			assert_like_model(store, pick(&seed, 4));
		if (event >= 90)
			gate = gate == OPEN ? HELD : OPEN;
		/* Let the senders take what is ready, so that later changes have to follow it. */
		if (event >= 80 && event < 83)
			usleep(80000);
		if (event == 79 || event == 78) {
			crash();
			mount_as(COMMIT_BACKGROUND);
		}
		if (event == 77 || step == 1499) {
			assert_int_equal(wait_for_all(), 0);
			assert_like_model(&mem.store, 0);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(random_work_through_crashes_ends_like_the_model),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

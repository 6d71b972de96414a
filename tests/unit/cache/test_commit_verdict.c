/* What a failed commit means: each case by example, and the safety rules for all possible facts. */
#include "unit.h"

#include "base/util.h"
#include "upload/commit_verdict.h"

#define PRECONDITION REPLY_PRECONDITION_FAILED
#define NOT_FOUND REPLY_NOT_FOUND
#define OTHER_ERROR REPLY_OTHER_ERROR

#define expect(verdict, ...)                                                                       \
	assert_int_equal(commit_verdict(&(struct commit_facts){ __VA_ARGS__ }), verdict)

static void a_lost_reply_is_a_success(void **state)
{
	expect(VERDICT_STORED, OTHER_ERROR, FOUND_OURS);
	expect(VERDICT_STORED, PRECONDITION, FOUND_OURS, .repeated = true);
	expect(VERDICT_STORED, NOT_FOUND, FOUND_OURS, .repeated = true);
	expect(VERDICT_STORED, PRECONDITION, FOUND_OURS, .is_copy = true,
	       .precondition_holds = true);
}

static void a_bad_object_of_ours_is_overwritten(void **state)
{
	expect(VERDICT_OVERWRITE_OURS, OTHER_ERROR, FOUND_OURS_WRONG_SIZE);
	expect(VERDICT_OVERWRITE_OURS, OTHER_ERROR, FOUND_OURS, .in_doubt = true);
	expect(VERDICT_OVERWRITE_OURS, PRECONDITION, FOUND_OURS, .in_doubt = true);
	expect(VERDICT_OVERWRITE_OURS, PRECONDITION, FOUND_OURS, .in_doubt = true,
	       .overwrites_ours = true, .precondition_holds = true);
}

static void an_overwrite_that_took_effect_ends_the_doubt(void **state)
{
	expect(VERDICT_STORED, OTHER_ERROR, FOUND_OURS, .in_doubt = true, .overwrites_ours = true);
	expect(VERDICT_STORED, PRECONDITION, FOUND_OURS, .in_doubt = true, .overwrites_ours = true);
	expect(VERDICT_OVERWRITE_OURS, PRECONDITION, FOUND_OURS, .in_doubt = true,
	       .corrupted = true, .overwrites_ours = true);
}

static void an_overwrite_that_fails_is_not_tried_again(void **state)
{
	expect(VERDICT_FAILED, OTHER_ERROR, FOUND_OURS, .in_doubt = true, .overwrites_ours = true,
	       .precondition_holds = true);
	expect(VERDICT_FAILED, OTHER_ERROR, FOUND_OURS, .in_doubt = true, .corrupted = true,
	       .overwrites_ours = true);
	expect(VERDICT_FAILED, OTHER_ERROR, FOUND_OURS_WRONG_SIZE, .overwrites_ours = true);
}

static void an_ordinary_error_stands(void **state)
{
	expect(VERDICT_FAILED, OTHER_ERROR, FOUND_OTHER, .precondition_holds = true);
	expect(VERDICT_FAILED, OTHER_ERROR, FOUND_OTHER);
	expect(VERDICT_FAILED, OTHER_ERROR, FOUND_NOTHING);
	expect(VERDICT_FAILED, OTHER_ERROR, FOUND_UNKNOWN, .repeated = true);
	expect(VERDICT_FAILED, OTHER_ERROR, FOUND_OTHER, .is_copy = true,
	       .precondition_holds = true);
}

static void a_rejected_copy_with_an_unchanged_target_blames_the_source(void **state)
{
	expect(VERDICT_SOURCE_CHANGED, PRECONDITION, FOUND_OTHER, .is_copy = true,
	       .precondition_holds = true);
	expect(VERDICT_SOURCE_CHANGED, NOT_FOUND, FOUND_NOTHING, .is_copy = true,
	       .precondition_holds = true);
	expect(VERDICT_CONFLICT, PRECONDITION, FOUND_OTHER, .is_copy = true);
}

static void a_rejection_with_an_unchanged_target_is_no_conflict(void **state)
{
	expect(VERDICT_REFUSED, PRECONDITION, FOUND_OTHER, .precondition_holds = true);
	expect(VERDICT_REFUSED, NOT_FOUND, FOUND_NOTHING, .precondition_holds = true);
}

static void a_deleted_object_is_created_again_but_not_by_a_retry(void **state)
{
	expect(VERDICT_CREATE, NOT_FOUND, FOUND_NOTHING);
	expect(VERDICT_CREATE, PRECONDITION, FOUND_NOTHING);
	expect(VERDICT_CONFLICT, NOT_FOUND, FOUND_NOTHING, .is_retry = true);
}

static void without_a_head_only_a_clear_rejection_is_a_conflict(void **state)
{
	expect(VERDICT_UNKNOWN, PRECONDITION, FOUND_UNKNOWN, .repeated = true);
	expect(VERDICT_UNKNOWN, PRECONDITION, FOUND_UNKNOWN, .in_doubt = true);
	expect(VERDICT_UNKNOWN, NOT_FOUND, FOUND_UNKNOWN);
	expect(VERDICT_UNKNOWN, PRECONDITION, FOUND_UNKNOWN, .repeated = true,
	       .only_if_repeated = true);
	expect(VERDICT_CONFLICT, PRECONDITION, FOUND_UNKNOWN);
}

static void a_repeated_rename_may_have_been_overtaken(void **state)
{
	expect(VERDICT_OVERTAKEN, PRECONDITION, FOUND_OTHER, .repeated = true,
	       .only_if_repeated = true);
	expect(VERDICT_CONFLICT, PRECONDITION, FOUND_OTHER, .only_if_repeated = true);
}

static void another_clients_object_is_a_conflict(void **state)
{
	expect(VERDICT_CONFLICT, PRECONDITION, FOUND_OTHER);
	expect(VERDICT_CONFLICT, PRECONDITION, FOUND_OTHER, .repeated = true, .in_doubt = true);
	expect(VERDICT_CONFLICT, NOT_FOUND, FOUND_OTHER);
}

static void expect_safe(const struct commit_facts *facts, enum commit_verdict verdict)
{
	bool ours = facts->found == FOUND_OURS || facts->found == FOUND_OURS_WRONG_SIZE;

	/* Success needs our object, whole, and either never in doubt or since replaced. */
	if (verdict == VERDICT_STORED) {
		assert_int_equal(facts->found, FOUND_OURS);
		assert_false(facts->corrupted);
		assert_true(!facts->in_doubt ||
			    (facts->overwrites_ours && !facts->precondition_holds));
	}
	if (facts->found == FOUND_OURS && !facts->in_doubt)
		assert_int_equal(verdict, VERDICT_STORED);

	/* A further attempt never overwrites another client's object. */
	if (verdict == VERDICT_OVERWRITE_OURS)
		assert_true(ours);
	if (verdict == VERDICT_CREATE)
		assert_true(facts->found == FOUND_NOTHING && !facts->is_retry);

	/* Another client is blamed only if the store said so, and the HEAD does not disagree. */
	if (verdict == VERDICT_CONFLICT)
		assert_true(facts->reply != OTHER_ERROR && !ours && !facts->precondition_holds);
}

static void every_combination_of_facts_is_safe(void **state)
{
	bool reached[COMMIT_VERDICTS] = { false };

	for (unsigned n = 0; n < (COMMIT_REPLIES * COMMIT_FINDINGS) << 8; n++) {
		struct commit_facts facts = {
			.reply = (n >> 8) % COMMIT_REPLIES,
			.found = (n >> 8) / COMMIT_REPLIES,
			.precondition_holds = n & 1,
			.is_copy = n & 2,
			.is_retry = n & 4,
			.overwrites_ours = n & 8,
			.repeated = n & 16,
			.only_if_repeated = n & 32,
			.in_doubt = n & 64,
			.corrupted = n & 128,
		};
		enum commit_verdict verdict = commit_verdict(&facts);

		if (facts.corrupted && !facts.in_doubt) /* corruption always implies doubt */
			continue;
		expect_safe(&facts, verdict);
		reached[verdict] = true;
	}
	for (size_t i = 0; i < ARRAY_SIZE(reached); i++)
		assert_true(reached[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_lost_reply_is_a_success),
		cmocka_unit_test(a_bad_object_of_ours_is_overwritten),
		cmocka_unit_test(an_overwrite_that_took_effect_ends_the_doubt),
		cmocka_unit_test(an_overwrite_that_fails_is_not_tried_again),
		cmocka_unit_test(an_ordinary_error_stands),
		cmocka_unit_test(a_rejected_copy_with_an_unchanged_target_blames_the_source),
		cmocka_unit_test(a_rejection_with_an_unchanged_target_is_no_conflict),
		cmocka_unit_test(a_deleted_object_is_created_again_but_not_by_a_retry),
		cmocka_unit_test(without_a_head_only_a_clear_rejection_is_a_conflict),
		cmocka_unit_test(a_repeated_rename_may_have_been_overtaken),
		cmocka_unit_test(another_clients_object_is_a_conflict),
		cmocka_unit_test(every_combination_of_facts_is_safe),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

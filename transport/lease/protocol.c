#include "protocol.h"

#include <string.h>

/* How often a take starts again because the lease has changed between two of its requests. */
enum {
	TAKE_ATTEMPTS = 3
};

static int64_t takeover_pause_for(int64_t term)
{
	return term / 8;
}

/* For requests that must not outlast the lease, or hold up an unmount. */
static struct lease_call brief_call_for(struct lease_state *state, struct err *err)
{
	return (struct lease_call){ state->owner, state->key, MAX(state->owner->term / 4, SEC),
				    err };
}

/*
 * The store's time is compared with ours only to decide whether the lease is worth watching. A
 * wrong clock thus costs time, and nothing else. A lease that we have seen change has a live
 * holder.
 */
static int watch(struct lease_state *state, const struct lease_call *call)
{
	struct lease_object *object = &state->object;
	bool was_watching = *object->etag && clock_boot() - state->looked_at < object->term;
	char before[STORE_ETAG_SIZE];
	int ret;

	stpcpy(before, object->etag);
	ret = lease_object_read(call, object);
	if (ret)
		return ret;
	state->looked_at = clock_boot();
	if (strcmp(before, object->etag) != 0) {
		state->since = state->looked_at;
		state->looks_abandoned =
			!was_watching && clock_wall() / SEC - object->mtime > object->term / SEC;
	}
	return 0;
}

static int write_first(struct lease_state *state, const struct lease_call *call)
{
	int64_t sent_at = clock_boot();
	int ret = lease_object_write(call, &state->object);

	state->unconfirmed = ret && ret != -ESTALE && ret != -EACCES;
	if (ret)
		return ret;
	state->since = sent_at;
	state->usable_at = state->takeover_pause ? clock_boot() + state->takeover_pause : 0;
	state->takeover_pause = 0;
	return 0;
}

/*
 * An object of our own is left from a write whose reply was lost, or from a delete that failed.
 * Nobody here relies on it, so it is replaced at once. Return: -ESTALE to start again.
 */
static int take_existing(struct lease_state *state, const struct lease_call *call)
{
	const struct lease_object *object = &state->object;
	int ret = watch(state, call);

	if (!ret || ret == -ENOENT || ret == -EACCES)
		state->unconfirmed = false;
	if (ret)
		return ret == -ENOENT ? -ESTALE : ret;
	if (object->ours)
		return write_first(state, call);
	state->takeover_pause = 0;
	if (state->looked_at - state->since < object->term)
		return state->looks_abandoned ? -EINPROGRESS : -EWOULDBLOCK;
	state->takeover_pause = takeover_pause_for(object->term);
	return write_first(state, call);
}

int lease_state_take(struct lease_state *state, struct err *err)
{
	struct lease_call call = { state->owner, state->key, .err = err };
	int ret = -ESTALE;

	for (int attempt = 0; attempt < TAKE_ATTEMPTS && ret == -ESTALE; attempt++) {
		if (!*state->object.etag)
			ret = write_first(state, &call);
		if (ret == -ESTALE)
			ret = take_existing(state, &call);
	}
	return ret == -ESTALE ? -EWOULDBLOCK : ret;
}

int lease_state_take_litter(struct lease_state *state, struct err *err)
{
	struct lease_call call = brief_call_for(state, err);

	return take_existing(state, &call);
}

/*
 * Check that the store has our last write. A later write of ours, whose reply we missed, will do as
 * long as the term has not ended. After that, it may have found the key empty.
 */
static int confirm_ours(struct lease_state *state, const struct lease_call *call)
{
	struct lease_object current = { 0 };
	int ret = lease_object_read(call, &current);

	if (!ret && strcmp(current.etag, state->object.etag) != 0 &&
	    (!current.ours || clock_boot() >= state->since + state->owner->term))
		ret = -ENOENT;
	if (ret) {
		lease_object_clear(&current);
		return ret == -ENOENT ? err_set(call->err, -ESTALE, "it is no longer ours") : ret;
	}
	lease_object_clear(&state->object);
	state->object = current;
	return 0;
}

/*
 * The HEAD comes first even when the lease is fresh. An outage then swallows the HEAD and not the
 * write, which might otherwise arrive long afterwards, and so leave us unsure of the lease.
 */
int lease_state_renew(struct lease_state *state, struct err *err)
{
	int64_t term = state->owner->term, looked_at = clock_boot(), sent_at;
	struct lease_call call = brief_call_for(state, err);
	int ret = confirm_ours(state, &call);

	sent_at = clock_boot();
	if (!ret && sent_at >= MAX(state->since + term, looked_at + takeover_pause_for(term) / 2))
		ret = err_set(err, -ETIMEDOUT, "the store is too slow");
	if (ret)
		return ret;
	ret = lease_object_write(&call, &state->object);
	state->unconfirmed = ret;
	if (ret)
		return ret == -ESTALE ? -EAGAIN : ret; /* the next HEAD will tell whose it is */
	if (clock_boot() >= MAX(state->since + term, looked_at + takeover_pause_for(term)))
		return err_set(err, -ESTALE, "its renewal came too late");
	state->since = sent_at;
	return 0;
}

/*
 * Many stores ignore the condition on a DELETE, so it is sent only while no successor can exist. It
 * gets no longer than that to succeed, or than a renewal would.
 */
int lease_state_give_back(struct lease_state *state, struct err *err)
{
	struct lease_call call = brief_call_for(state, err);
	bool is_fresh = !state->unconfirmed &&
			clock_boot() + state->owner->term / 4 < lease_state_safe_until(state);
	int ret = is_fresh ? 0 : lease_state_renew(state, err);

	ret = ret ?: lease_object_delete(&call, &state->object);
	lease_object_clear(&state->object);
	state->unconfirmed = ret;
	return ret == -ESTALE ? 0 : ret;
}

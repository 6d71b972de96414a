#include "admission.h"

#include "base/hash.h"
#include "base/thread.h"

void gate_init(struct gate *gate)
{
	*gate = (struct gate){ 0 };
	nosleep_mutex_init(&gate->lock);
}

void gate_fini(struct gate *gate)
{
	pthread_mutex_destroy(&gate->lock);
}

static void grant_locked(struct lane *lane, struct http_turn *turn, int64_t now)
{
	turn->state = HTTP_TURN_GRANTED;
	turn->granted_at = now;
	lane->running++;
}

/* @asking is awake already, and may be NULL. */
static void admit_locked(struct gate *gate, enum http_lane which, const struct http_turn *asking,
			 int64_t now)
{
	struct lane *lane = &gate->lanes[which];

	while (gate->waiting[which] && lane->running < lane_width(lane, now)) {
		struct http_turn *turn = gate->waiting[which];

		DL_DELETE(gate->waiting[which], turn);
		grant_locked(lane, turn, now);
		if (turn != asking)
			curl_multi_wakeup(turn->multi);
	}
}

bool gate_enter(struct gate *gate, struct http_call *call, CURLM *multi, int64_t now)
{
	struct http_turn *turn = &call->turn;
	LOCK_GUARD(&gate->lock);

	if (turn->state == HTTP_TURN_NONE && call->urgent) {
		grant_locked(&gate->lanes[call->lane], turn, now);
	} else if (turn->state == HTTP_TURN_NONE) {
		turn->state = HTTP_TURN_AWAITED;
		turn->multi = multi;
		DL_APPEND(gate->waiting[call->lane], turn);
	}
	admit_locked(gate, call->lane, turn, now);
	return turn->state == HTTP_TURN_GRANTED;
}

void gate_leave(struct gate *gate, struct http_call *call, int64_t now)
{
	bool throttled = call->reply.status == 429 ||
			 (call->reply.status == 503 && !http_may_blame_token(call));
	struct lane *lane = &gate->lanes[call->lane];
	struct http_turn *turn = &call->turn;
	LOCK_GUARD(&gate->lock);

	if (turn->state == HTTP_TURN_AWAITED)
		DL_DELETE(gate->waiting[call->lane], turn);
	if (turn->state == HTTP_TURN_GRANTED) {
		gate->throttled += throttled;
		if (throttled && !call->hardened)
			lane_throttled(lane, turn->granted_at, now);
		else if (!call->reply.error && call->reply.status < 500 && !throttled)
			lane_passed(lane);
		lane->running--;
		admit_locked(gate, call->lane, NULL, now);
	}
	turn->state = HTTP_TURN_NONE;
}

void gate_status(struct gate *gate, int64_t now, struct http_status *out)
{
	LOCK_GUARD(&gate->lock);

	out->throttled = gate->throttled;
	for (enum http_lane lane = 0; lane < HTTP_LANES; lane++)
		out->widths[lane] = lane_width(&gate->lanes[lane], now);
}

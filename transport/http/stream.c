#include "stream.h"

#include <string.h>

#include "base/clock.h"
#include "transfer.h"

/* How often to check the @watched socket for a hang-up, which libcurl cannot poll for. */
#define WATCH_MS 100

static size_t on_send(char *out, size_t size, size_t count, void *arg)
{
	struct http_stream *stream = arg;
	struct http_transfer *transfer = &stream->call->transfer;
	size_t len = MIN(size * count, stream->source_len);

	if (stream->all_sent)
		return 0;
	transfer->last_moved = clock_now();
	if (!len) {
		stream->starved = stream->paused = true;
		return CURL_READFUNC_PAUSE;
	}
	memcpy(out, stream->source, len);
	stream->source += len;
	stream->source_len -= len;
	transfer->body_sent += len;
	stream->all_sent = transfer->body_sent == stream->call->body_len;
	return len;
}

static size_t deliver(struct http_stream *stream, const char *data, size_t len)
{
	len = MIN(len, stream->sink_room);
	if (len)
		stream->sink = mempcpy(stream->sink, data, len);
	stream->sink_room -= len;
	return len;
}

/*
 * libcurl passes us everything that one read of the socket returned. Whatever does not fit in the
 * caller's buffer is kept in @spare.
 */
static size_t on_body(char *data, size_t size, size_t len, void *arg)
{
	struct http_stream *stream = arg;
	size_t taken;

	if (stream->spare.len >= BULK_BUFFER_SIZE) {
		stream->paused = true;
		return CURL_WRITEFUNC_PAUSE;
	}
	stream->call->transfer.last_moved = clock_now();
	taken = deliver(stream, data, len);
	if (taken < len)
		strbuf_add(&stream->spare, data + taken, len - taken);
	return stream->spare.failed ? 0 : len;
}

/* End the transfer. libcurl closes the connection unless the exchange is complete. */
static void end(struct http_stream *stream, CURLcode code)
{
	if (stream->conn && stream->call->transfer.easy)
		curl_multi_remove_handle(stream->conn->multi, stream->call->transfer.easy);
	http_transfer_end(stream->call, code);
	stream->ended = true;
}

static int fail(struct http_stream *stream, int error, const char *why)
{
	http_transfer_fail(stream->call, error, false, why);
	end(stream, CURLE_OK);
	return error;
}

static void step(struct http_stream *stream)
{
	struct http_call *call = stream->call;
	CURLMsg *msg;
	int count;

	curl_multi_perform(stream->conn->multi, &count);
	if (call->transfer.headers_complete && !stream->answered) {
		http_transfer_note(call);
		stream->answered = call->reply.status >= 200;
	}
	msg = curl_multi_info_read(stream->conn->multi, &count);
	if (msg && msg->msg == CURLMSG_DONE)
		end(stream, msg->data.result);
}

static void resume(struct http_stream *stream)
{
	CURLcode code = CURLE_OK;

	/* Restart the stall timer: time spent in the caller is not a stall of the server. */
	stream->call->transfer.last_moved = clock_now();
	if (stream->paused) {
		stream->paused = stream->starved = false;
		code = curl_easy_pause(stream->call->transfer.easy, CURLPAUSE_CONT);
	}
	if (code != CURLE_OK)
		end(stream, code);
}

static void wait_for_socket(struct http_stream *stream)
{
	struct http_call *call = stream->call;

	if (net_has_hung_up(stream->watched))
		fail(stream, -ECANCELED, "the client has hung up");
	else if (clock_now() >= clock_add(call->transfer.last_moved, call->stall_timeout))
		fail(stream, -ETIMEDOUT, "timed out");
	else
		curl_multi_poll(stream->conn->multi, NULL, 0, WATCH_MS, NULL);
}

/*
 * Run the transfer until @is_enough(@stream, @arg) is true. Return: 0, or the error with which the
 * transfer ended before that.
 */
static int drive(struct http_stream *stream, bool (*is_enough)(const struct http_stream *, size_t),
		 size_t arg)
{
	if (!stream->ended)
		resume(stream);
	while (!stream->ended && !is_enough(stream, arg)) {
		step(stream);
		if (!stream->ended && !is_enough(stream, arg))
			wait_for_socket(stream);
	}
	return is_enough(stream, arg) ? 0 : stream->call->reply.error;
}

static bool wants_more(const struct http_stream *stream, size_t unused)
{
	return (stream->starved && !stream->ended) || stream->answered;
}

static bool has_left(const struct http_stream *stream, size_t room)
{
	return stream->sink_room <= room;
}

int http_stream_open(struct http_stream *stream, struct http_conn_cache *conns, const void *tag,
		     const char *ca_bundle)
{
	struct http_call *call = stream->call;
	CURL *easy;

	*stream = (struct http_stream){ .call = call, .watched = stream->watched, .conns = conns };
	stream->all_sent = !call->body_len;
	call->not_before = clock_now();
	if (net_has_hung_up(stream->watched))
		return fail(stream, -ECANCELED, "the client has hung up");
	stream->conn = http_conn_cache_get(conns, tag);
	if (!stream->conn || http_transfer_begin(call, ca_bundle))
		return fail(stream, call->reply.error ?: -ENOMEM, "out of memory");
	stream->conn->tag = tag;
	easy = call->transfer.easy;
	if (call->body_len > BULK_BUFFER_SIZE)
		curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, BULK_BUFFER_SIZE);
	if (strcmp(call->method, "GET") == 0)
		curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, BULK_BUFFER_SIZE);
	curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_send);
	curl_easy_setopt(easy, CURLOPT_READDATA, stream);
	curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
	curl_easy_setopt(easy, CURLOPT_WRITEDATA, stream);
	if (curl_multi_add_handle(stream->conn->multi, easy) != CURLM_OK)
		return fail(stream, -ENOMEM, "out of memory");
	return drive(stream, wants_more, 0);
}

/*
 * If the whole reply body has been read, one more step() lets libcurl see that the transfer is
 * complete. It then keeps the connection open for reuse.
 */
void http_stream_close(struct http_stream *stream)
{
	if (stream->conn && stream->answered && !stream->ended)
		step(stream);
	if (stream->conn && !stream->ended)
		end(stream, CURLE_OK);
	if (stream->conn)
		http_conn_cache_put(stream->conns, stream->conn);
	stream->conn = NULL;
	strbuf_free(&stream->spare);
}

int http_stream_write(struct http_stream *stream, const void *data, size_t len)
{
	int ret;

	stream->source = data;
	stream->source_len = len;
	ret = drive(stream, wants_more, 0);
	stream->source_len = 0;
	return ret;
}

static void take_spare(struct http_stream *stream)
{
	struct strbuf *spare = &stream->spare;

	if (spare->len)
		stream->spare_used += deliver(stream, spare->data + stream->spare_used,
					      spare->len - stream->spare_used);
	if (stream->spare_used == spare->len) {
		strbuf_truncate(spare, 0);
		stream->spare_used = 0;
	}
}

ssize_t http_stream_read(struct http_stream *stream, void *buf, size_t room, size_t least)
{
	int ret = 0;

	stream->sink = buf;
	stream->sink_room = room;
	take_spare(stream);
	if (!has_left(stream, room - least))
		ret = drive(stream, has_left, room - least);
	room -= stream->sink_room;
	stream->sink_room = 0;
	return ret ?: (ssize_t)room;
}

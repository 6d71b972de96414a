#include "status_json.h"

const char *const top_measure_fields[TOP_MEASURES] = {
	[TOP_CALLS] = "calls",
	[TOP_ERRORS] = "errors",
	[TOP_READ] = "read_bytes",
	[TOP_WRITTEN] = "written_bytes",
	[TOP_WAITED] = "waited_microseconds",
	[TOP_PENDING] = "pending",
};

json_t *json_text(const char *text)
{
	struct strbuf encoded = { 0 };
	json_t *value;

	if (utf8_valid(text))
		return json_string(text);
	uri_encode_path(&encoded, text);
	value = json_string(strbuf_str(&encoded));
	strbuf_free(&encoded);
	return value;
}

json_t *json_latency(const struct histogram_reading *reading)
{
	json_t *counts = json_array();

	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
		if (json_array_append_new(counts, json_integer(reading->counts[i]))) {
			json_decref(counts);
			return NULL;
		}
	}
	return json_pack("{sI so}", "microseconds", (json_int_t)reading->sum, "counts", counts);
}

struct histogram_reading report_latency(const json_t *latency)
{
	const json_t *counts = json_object_get(latency, "counts");
	struct histogram_reading reading = { .sum = report_number(latency, "microseconds") };

	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
		reading.counts[i] = json_integer_value(json_array_get(counts, i));
	return reading;
}

json_t *json_ttl(int64_t ttl)
{
	if (ttl == FOREVER)
		return json_string("inf");
	return ttl % SEC ? json_real((double)ttl / SEC) : json_integer(ttl / SEC);
}

int64_t report_ttl(const json_t *report)
{
	const json_t *ttl = json_object_get(report, "ttl");

	return json_is_string(ttl) ? FOREVER : (int64_t)(json_number_value(ttl) * SEC + 0.5);
}

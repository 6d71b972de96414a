#include "part_window.h"

#include "base/clock.h"
#include "base/util.h"

/* With this gain, the window still grows if a typical part takes twice as long as the fastest. */
#define GAIN 3

/* The window holds at most this much time's worth of parts, so it stays narrow on a slow link. */
#define SPAN_MAX SEC

/* The width moves by one for each part. So it at most doubles in a round, and ignores outliers. */
void part_window_update(struct part_window *window, uint64_t size, int64_t took, unsigned in_flight,
			uint64_t memory)
{
	uint64_t wanted;

	took = MAX(took, 1);
	if (size != window->part_size || took < window->fastest)
		window->fastest = took;
	window->part_size = size;
	wanted = in_flight * MIN(GAIN * window->fastest, SPAN_MAX) / took;
	wanted = CLAMP(wanted, PART_WINDOW_MIN, memory / size);
	if (wanted > part_window_width(window))
		window->extra++;
	else if (wanted < part_window_width(window))
		window->extra--;
}

#include "progress_bar.h"

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

#define FRAME_TIME (100 * MSEC)
#define CELLS "##############################"

enum {
	CELLS_MAX = sizeof(CELLS) - 1,
	TEXT_WIDTH = 42, /* the most that the text around the cells can take */
	DEFAULT_COLUMNS = 80,
};

/* The last column stays free, since writing to it makes some terminals start a new line. */
static int columns(void)
{
	struct winsize size;
	bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col;

	return (known ? size.ws_col : DEFAULT_COLUMNS) - 1;
}

static void compose(const struct progress_bar *bar, uint64_t done, int max_width, char *out,
		    size_t size)
{
	int cells = MIN(MAX(max_width - TEXT_WIDTH, 0), CELLS_MAX);
	double share;

	if (!bar->total) {
		snprintf(out, size, "%s %s", bar->label, size_text(done).text);
		return;
	}
	/* Files may have grown since the total was measured. */
	share = (double)MIN(done, bar->total) / bar->total;
	snprintf(out, size, "%-8s [%-*.*s] %3d%% %s of %s", bar->label, cells, (int)(share * cells),
		 CELLS, (int)(share * 100), size_text(done).text, size_text(bar->total).text);
}

/* The previous frame is overwritten with spaces, which needs no terminal escape codes. */
static void draw(struct progress_bar *bar, uint64_t done)
{
	char line[128];
	int max_width;

	bar->drawn_at = clock_now();
	if (!isatty(STDERR_FILENO))
		return;
	max_width = columns();
	compose(bar, done, max_width, line, sizeof(line));
	bar->width = MIN(MAX(bar->width, (int)strlen(line)), max_width);
	fprintf(stderr, "\r%-*.*s", bar->width, bar->width, line);
}

void progress_bar_update(struct progress_bar *bar, uint64_t done)
{
	if (!bar->drawn_at || clock_now() - bar->drawn_at >= FRAME_TIME)
		draw(bar, done);
}

void progress_bar_hide(struct progress_bar *bar)
{
	if (bar->width)
		fprintf(stderr, "\r%*s\r", bar->width, "");
	bar->width = 0;
	bar->drawn_at = 0;
}

void progress_bar_finish(struct progress_bar *bar, uint64_t done)
{
	draw(bar, done);
	if (bar->width)
		fputc('\n', stderr);
	bar->width = 0;
}

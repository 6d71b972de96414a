/* prometheus_output.h: the status report as metrics in Prometheus's text format. */
#pragma once

#include "control/status_json.h"

/* Every sample gets the label mountpoint="@mountpoint". */
void status_format_prometheus(const json_t *report, const char *mountpoint, struct strbuf *out);

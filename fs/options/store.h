/* store.h: the options about the store that are no part of an s3_config. */
#pragma once

#include <stdbool.h>

struct store_options {
	bool checksum_given;
};

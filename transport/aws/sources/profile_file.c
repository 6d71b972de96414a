/* Static keys from a profile in the credentials or config file. Each fetch rereads the file. */
#include "aws/config/lookup.h"
#include "sources.h"

int aws_fetch_from_file(const struct aws_fetch *fetch, const struct aws_source *source,
			struct aws_keys **out)
{
	struct aws_section section = aws_profile_section(source->profile, source->in_config);
	struct aws_keys *keys = NULL;
	struct aws_ini ini;
	int ret = aws_ini_load(source->path, &ini, fetch->err);

	ret = ret ?: aws_keys_from_ini(&ini, section, &keys, fetch->err);
	aws_ini_free(&ini);
	if (ret)
		return ret;
	if (!keys)
		return err_set(fetch->err, -ENOKEY, "%s has no keys now; restore them",
			       source->name);
	*out = keys;
	return 0;
}

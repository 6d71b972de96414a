#include "command.h"

#include "lifecycle.h"

int mount_with_arguments(int argc, char *const *argv, enum options_mode mode, struct err *err)
{
	struct options options;
	int ret = options_parse(argc, argv, mode, &options, err);

	if (!ret) {
		log_init("s3rdmafs", options.log_level);
		ret = mount_run(&options, err);
	}
	options_free(&options);
	return ret;
}

const struct command mount_command = {
	.usage = USAGE_LINES("s3://BUCKET[/PREFIX] MOUNTPOINT [-f] [-o OPTION,...]"),
	.help = "Mount an S3 bucket. Data moves by RDMA if the server supports it, and otherwise\n"
		"by HTTP. Keys are found as the AWS tools find them. The source can also be\n"
		"written as BUCKET or BUCKET:PREFIX, and MOUNTPOINT may be /dev/fd/N.\n"
		"\n"
		"  -f                     stay in the foreground, and log to standard error\n"
		"  -o OPTION,...          set the options that are listed below\n"
		"  --help, -h             print this help and exit\n"
		"  --version              print the version and exit\n"
		"\n"
		"Example:\n"
		"    s3rdmafs s3://data /mnt/data -o endpoint=http://10.1.0.7:9000,ttl=5m\n",
};

/* private.h: what the files of this back end share. */
#pragma once

#include "backend/upstream/upstream_backend.h"
#include "common/fair_semaphore.h"
#include "transport/relay.h"

struct upstream {
	struct backend base;
	struct aws_settings settings;
	struct s3_relay *relay;
	struct fair_semaphore semaphore; /* each request that has passed has libcurl's buffers */
	_Atomic int64_t quiet_until;

	pthread_mutex_t health_lock; /* guards the rest, and is held during a check */
	int64_t checked_until;
	int health;
};

static inline struct upstream *upstream_of(struct backend *be)
{
	return container_of(be, struct upstream, base);
}

/* exchange.c: the operations of backend.h. */
int upstream_get(struct backend *be, const struct get_request *get, struct reader **out,
		 struct s3_error *error);
int upstream_read(struct reader *reader, void *buf, size_t len, struct s3_error *error);
ssize_t upstream_read_some(struct reader *reader, void *buf, size_t room, struct s3_error *error);
int upstream_verify(struct reader *reader, struct s3_error *error);
void upstream_end_read(struct reader *reader);
int upstream_put(struct backend *be, const struct put_request *put, struct writer **out,
		 struct s3_error *error);
int upstream_write(struct writer *writer, const void *data, size_t len, struct s3_error *error);
int upstream_commit(struct writer *writer, const struct checksum_value *checksum,
		    struct object_info *out, struct s3_error *error);
void upstream_end_write(struct writer *writer);

/* headers.c: append those that are about the object, and not about one leg of the way. */
void headers_for_upstream(const struct fields *given, struct fields *out);
void headers_for_client(const struct fields *given, struct fields *out);

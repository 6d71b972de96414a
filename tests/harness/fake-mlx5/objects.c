/* objects.c: tracks the live objects, checks the order of their destruction, and reports misuse. */
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "fake.h"

struct verbs_object *objects;
const char *const kind_names[KIND_COUNT] = { "context", "pd", "cq", "srq", "qp", "mr" };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

int fake_lock(void)
{
	return pthread_mutex_lock(&lock);
}

void fake_unlock(const int *unused)
{
	int saved = errno;

	pthread_mutex_unlock(&lock);
	errno = saved;
}

/* The report goes to a file as well as to stderr, since a daemon has closed its stderr. */
int violation(const char *format, ...)
{
	char text[256], path[PATH_MAX];
	va_list args;
	FILE *file;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	fprintf(stderr, "fake-mlx5: VIOLATION: %s\n", text);
	snprintf(path, sizeof(path), "%s/violations", getenv("FAKE_MLX5_DIR") ?: "/nonexistent");
	file = fopen(path, "ae");
	if (!file)
		abort();
	fprintf(file, "%s\n", text);
	fclose(file);
	return errno = EINVAL;
}

void *fail_with(int code)
{
	errno = code;
	return NULL;
}

struct verbs_object *object_find(const void *handle, enum kind kind)
{
	LIVE_FOREACH(object, kind)
		if (object == handle)
			return object;
	violation("%p is not a live %s", handle, kind_names[kind]);
	return NULL;
}

struct verbs_object *object_create(enum kind kind, struct verbs_object *owner)
{
	struct verbs_object *object;

	if (owner && owner->dead)
		return fail_with(EIO);
	object = calloc(1, sizeof(*object));
	if (!object)
		return NULL;
	object->kind = kind;
	object->owner = owner ?: object;
	object->next = objects;
	objects = object;
	return object;
}

static const struct verbs_object *user_of(const struct verbs_object *object)
{
	for (const struct verbs_object *other = objects; other; other = other->next) {
		if (other != object && other->owner == object)
			return other;
		for (size_t i = 0; i < ARRAY_SIZE(other->uses); i++)
			if (other->uses[i] == object)
				return other;
	}
	return NULL;
}

int object_destroy(const void *handle, enum kind kind)
{
	struct verbs_object *object = object_find(handle, kind), **link = &objects;
	const struct verbs_object *user;

	if (!object)
		return EINVAL;
	user = user_of(object);
	if (user) {
		violation("a %s is destroyed before its %s", kind_names[kind],
			  kind_names[user->kind]);
		return errno = EBUSY;
	}
	events_drop(object);
	while (*link != object)
		link = &(*link)->next;
	*link = object->next;
	free(object);
	return 0;
}

__attribute__((destructor)) static void report_leaks(void)
{
	LOCKED();

	for (const struct verbs_object *object = objects; object; object = object->next)
		violation("a %s is still alive at exit", kind_names[object->kind]);
}

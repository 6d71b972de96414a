/*
 * lock.h: mutexes, with annotations that let clang check which data each one guards.
 *
 * Every mutex belongs to a class, such as "the lock of any file". Fields and functions name the
 * class that they need, and clang-tidy reports any use of such a field or function without a lock
 * of that class held:
 *
 *	LOCK_CLASS(queue_lock);
 *
 *	struct queue {
 *		struct queue_lock lock;
 *		unsigned length GUARDED_BY(queue_lock);
 *	};
 *
 *	static bool is_empty(const struct queue *queue) REQUIRES(queue_lock)
 *
 * In C, clang cannot name the lock of one particular object, so it does not notice if the lock that
 * is held belongs to the wrong object of the class. Nor does it follow pointers to fields or to
 * functions.
 */
#pragma once

#include <pthread.h>

/* Hold @lock to the end of the scope. Do not use this in a function that uses goto. */
#define LOCK_GUARD(lock)                                                                           \
	__attribute__((cleanup(lock_guard_leave), unused)) pthread_mutex_t *const lock_guard =     \
		lock_guard_enter(&(lock)->mutex);                                                  \
	ASSUME_LOCKED(lock)

/* For a lock that is not held for exactly one scope. */
#define LOCK(lock) (pthread_mutex_lock(&(lock)->mutex), ANALYZE(lock_acquired, lock))
#define UNLOCK(lock) (ANALYZE(lock_released, lock), pthread_mutex_unlock(&(lock)->mutex))

/*
 * Tell the analysis to treat @lock as held, without taking it. Use this, for example, on an object
 * that no other thread can see yet.
 */
#define ASSUME_LOCKED(lock) ANALYZE(lock_assumed, lock)

#define LOCK_CLASS(name)                                                                           \
	struct name;                                                                               \
	DECLARE_CAPABILITY(name)                                                                   \
	struct name {                                                                              \
		pthread_mutex_t mutex;                                                             \
	}

#define GUARDED_BY(name) ANNOTATE(guarded_by(name##_class))	   /* after a field */
#define REQUIRES(name) ANNOTATE(requires_capability(name##_class)) /* the caller holds it */
#define ACQUIRES(name) ANNOTATE(acquire_capability(name##_class))  /* returns with it held */
#define RELEASES(name) ANNOTATE(release_capability(name##_class))  /* the function unlocks it */

static inline pthread_mutex_t *lock_guard_enter(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	return mutex;
}

static inline void lock_guard_leave(pthread_mutex_t *const *mutex)
{
	pthread_mutex_unlock(*mutex);
}

/*
 * The rest of this file has an effect only under clang-tidy. Each lock class is a global
 * "capability" variable, which is declared but never defined. Empty functions, overloaded on the
 * type of the lock, tell the analysis when a lock of the class is held.
 */
#ifdef __clang_analyzer__

struct __attribute__((capability("lock"))) lock_capability {
	char unused;
};

#define ANNOTATE(attribute) __attribute__((attribute))
#define ANALYZE(event, lock) event(lock)
#define DECLARE_EVENT(event, name, effect)                                                         \
	static inline __attribute__((overloadable, unused, effect(name##_class))) void event(      \
		const struct name *lock) __attribute__((no_thread_safety_analysis))                \
	{                                                                                          \
	}
#define DECLARE_CAPABILITY(name)                                                                   \
	extern struct lock_capability name##_class;                                                \
	DECLARE_EVENT(lock_acquired, name, acquire_capability)                                     \
	DECLARE_EVENT(lock_released, name, release_capability)                                     \
	DECLARE_EVENT(lock_assumed, name, assert_capability)

#else

#define ANNOTATE(attribute)
#define ANALYZE(event, lock) ((void)0)
#define DECLARE_CAPABILITY(name)

#endif

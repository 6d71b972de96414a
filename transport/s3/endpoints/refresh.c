/* The roster's work in the background: visits to servers, and looking up names. */
#include <netdb.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/thread.h"
#include "pool.h"

#define LOOKUP_PAUSE (60 * SEC)
#define REVISIT_PAUSE_MAX (128 * SEC)

enum {
	THREADS = 8,
	ADDRESSES_MAX = 256,
};

struct addresses {
	union net_addr items[ADDRESSES_MAX];
	size_t count;
};

static bool has_address(const struct s3_server *server)
{
	return server->address.sa.sa_family;
}

static void end_chore_locked(struct s3_roster *roster)
{
	s3_roster_tend_locked(roster);
	roster->chores--;
	pthread_cond_broadcast(&roster->chore_ended);
}

/* The endpoint is never left without a server, nor without one that is up if it has one now. */
static void see_off_locked(struct s3_endpoint *endpoint)
{
	struct s3_server *server, *following;
	bool has_successor = false, is_up = false;

	DL_FOREACH(endpoint->roster->servers, server) {
		if (server->endpoint == endpoint && !server->gone && !server->leaving) {
			has_successor = true;
			is_up |= server->up;
		}
	}
	DL_FOREACH_SAFE(endpoint->roster->servers, server, following)
		if (server->endpoint == endpoint && !server->gone && server->leaving &&
		    has_successor && (is_up || !server->up))
			s3_roster_retire_locked(server);
}

static void admit_locked(struct s3_server *server, bool could_be_fitter)
{
	int64_t now = clock_now();

	if (!server->up) {
		if (*server->why_down.msg)
			log_info("%s is back", server->name);
		*server->why_down.msg = '\0';
		server->endpoint->accepted = true;
		server->up = true;
		server->up_since = now;
	}
	server->next_visit = FOREVER;
	if (could_be_fitter)
		server->next_visit =
			now + MIN(MAX(now - server->up_since, S3_VISIT_PAUSE), REVISIT_PAUSE_MAX);
	see_off_locked(server->endpoint);
}

static void conclude_locked(struct s3_server *server, int result, const struct err *err)
{
	if (result >= 0) {
		admit_locked(server, result);
	} else if (server->up) { /* its own requests will tell */
		server->next_visit = clock_now() + S3_VISIT_PAUSE_MAX;
	} else {
		s3_roster_drop_locked(server, err->msg);
		if (result == -EXDEV)
			server->next_visit = clock_now() + S3_VISIT_PAUSE_MAX;
	}
}

static void run_visit(struct work *work)
{
	struct s3_server *server = container_of(work, struct s3_server, visit);
	struct s3_roster *roster = server->endpoint->roster;
	struct err err;
	struct s3_visitor visitor;
	uint64_t drops;
	int ret;

	pthread_mutex_lock(&roster->lock);
	visitor = roster->visitor;
	drops = server->drops;
	pthread_mutex_unlock(&roster->lock);
	ret = visitor.visit ? visitor.visit(visitor.context, server, &err) : -ECANCELED;

	DEFER_LOGS();
	pthread_mutex_lock(&roster->lock);
	if (server->drops != drops)
		s3_tokens_adopt(&server->tokens, NULL); /* its proof may be from before that */
	else if (roster->visitor.visit && !server->gone)
		conclude_locked(server, ret, &err);
	server->visiting = false;
	s3_roster_put_locked(server);
	end_chore_locked(roster);
	pthread_mutex_unlock(&roster->lock);
}

static bool is_among(const union net_addr *addr, const struct addresses *set)
{
	for (size_t i = 0; i < set->count; i++)
		if (net_addr_same_ip(addr, &set->items[i]))
			return true;
	return false;
}

/* Only those of the family that is known to work, or each host might count twice. */
static void look_up(const struct s3_endpoint *endpoint, int family, struct addresses *out)
{
	struct addrinfo hints = { .ai_family = family, .ai_socktype = SOCK_STREAM }, *found;
	const char *bucket = endpoint->virtual_host ? endpoint->roster->bucket : "";
	char name[NI_MAXHOST];
	union net_addr addr;

	out->count = 0;
	snprintf(name, sizeof(name), "%s%s%s", bucket, *bucket ? "." : "", endpoint->url.host);
	if (getaddrinfo(name, NULL, &hints, &found))
		return;
	for (struct addrinfo *each = found; each && out->count < ADDRESSES_MAX;
	     each = each->ai_next)
		if (net_addr_from(each->ai_addr, &addr) && !net_addr_is_link_local(&addr) &&
		    !is_among(&addr, out))
			out->items[out->count++] = addr;
	freeaddrinfo(found);
}

static void list_known_locked(const struct s3_endpoint *endpoint, struct addresses *out)
{
	const struct s3_server *server;

	out->count = 0;
	DL_FOREACH(endpoint->roster->servers, server)
		if (server->endpoint == endpoint && !server->gone && has_address(server))
			out->items[out->count++] = server->address;
}

/* The name as one server leaves too. Of more than there is room for, each client takes others. */
static void follow_locked(struct s3_endpoint *endpoint, const struct addresses *known,
			  const struct addresses *found)
{
	struct s3_server *server;
	unsigned staying = 0, start;

	DL_FOREACH(endpoint->roster->servers, server) {
		if (server->endpoint == endpoint)
			server->leaving =
				!has_address(server) || !is_among(&server->address, found);
		staying += !server->gone && !server->leaving;
	}
	random_bytes(&start, sizeof(start));
	for (size_t i = 0; i < found->count && staying < S3_SERVERS_MAX; i++) {
		const union net_addr *addr = &found->items[(start + i) % found->count];

		staying += !is_among(addr, known) && s3_roster_add_locked(endpoint, addr);
	}
	see_off_locked(endpoint);
}

/* A name whose answers come from elsewhere is behind a proxy, which has to go on choosing. */
static void run_lookup(struct work *work)
{
	struct s3_endpoint *endpoint = container_of(work, struct s3_endpoint, lookup);
	struct s3_roster *roster = endpoint->roster;
	struct addresses found = { .count = 0 }, known;
	union net_addr peer;

	pthread_mutex_lock(&roster->lock);
	peer = endpoint->peer;
	pthread_mutex_unlock(&roster->lock);
	if (net_addr_port(&peer) == endpoint->url.port)
		look_up(endpoint, peer.sa.sa_family, &found);

	pthread_mutex_lock(&roster->lock);
	list_known_locked(endpoint, &known);
	if (known.count ? found.count > 0 : found.count > 1 && is_among(&peer, &found))
		follow_locked(endpoint, &known, &found);
	endpoint->next_lookup = clock_now() + LOOKUP_PAUSE;
	end_chore_locked(roster);
	pthread_mutex_unlock(&roster->lock);
}

/* Most clients never have one. Return: whether it will run. */
static bool add_chore_locked(struct s3_roster *roster, struct work *work,
			     void (*run)(struct work *work))
{
	if (!roster->queue && workq_create("roster", THREADS, &roster->queue))
		return false;
	roster->chores++;
	work->run = run;
	workq_add(roster->queue, work);
	return true;
}

void s3_roster_tend_locked(struct s3_roster *roster)
{
	int64_t now = clock_now();
	struct s3_server *server;

	if (!roster->visitor.visit)
		return;
	for (struct s3_endpoint *each = roster->endpoints;
	     each < roster->endpoints + roster->endpoint_count; each++)
		if (each->next_lookup <= now && each->peer.sa.sa_family &&
		    add_chore_locked(roster, &each->lookup, run_lookup))
			each->next_lookup = FOREVER;
	DL_FOREACH(roster->servers, server) {
		if (server->gone || server->visiting || server->next_visit > now)
			continue;
		server->visiting = add_chore_locked(roster, &server->visit, run_visit);
		server->holders += server->visiting;
	}
}

void s3_roster_revisit(struct s3_server *server)
{
	LOCK_GUARD(&server->endpoint->roster->lock);

	server->next_visit = 0;
	server->up_since = clock_now();
}

void s3_roster_start(struct s3_roster *roster, struct s3_visitor visitor, int64_t deadline)
{
	LOCK_GUARD(&roster->lock);

	roster->visitor = visitor;
	s3_roster_tend_locked(roster);
	while (roster->chores && !cond_wait_until(&roster->chore_ended, &roster->lock, deadline))
		;
}

void s3_roster_stop(struct s3_roster *roster, int64_t deadline)
{
	s3_roster_start(roster, (struct s3_visitor){ 0 }, deadline);
}

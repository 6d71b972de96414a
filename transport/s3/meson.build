transport_sources += files(
  'client.c', 'keep_tags_acls.c', 'ping.c', 'relay.c',
  'endpoints/pool.c', 'endpoints/refresh.c', 'endpoints/token_backoff.c',
  'endpoints/token_policy.c',
  'probe/health_check.c', 'probe/precondition_probe.c', 'probe/rdma_negotiation.c',
  'probe/rdma_probe.c',
  'request/auth_errors.c', 'request/build.c', 'request/error_mapping.c', 'request/outage.c',
  'request/preconditions.c', 'request/region_clock.c', 'request/reply.c', 'request/retry.c',
  'request/stats.c', 'request/timeouts.c', 'request/token_reply.c',
  'request/ops/checksums.c', 'request/ops/copy.c', 'request/ops/list_cursor.c',
  'request/ops/listing.c', 'request/ops/md5.c', 'request/ops/metadata.c', 'request/ops/tags_acls.c',
)

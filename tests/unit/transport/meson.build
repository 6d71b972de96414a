deps = [transport, curl, jansson]
unit_tests += {
  'aws_keys': {'sources': files('test_aws_keys.c', 'aws_fixture.c'), 'deps': deps, 'threads': true},
  'aws_settings': {'sources': files('test_aws_settings.c', 'aws_fixture.c'), 'deps': deps},

  'token': {'sources': files('test_token.c'), 'deps': deps},
  's3_listing': {'sources': files('test_s3_listing.c'), 'deps': deps},

  'token_backoff': {'sources': files('test_token_backoff.c'), 'deps': deps},
  'concurrency_limit': {'sources': files('test_concurrency_limit.c'), 'deps': deps},
  's3_addressing': {'sources': files('test_s3_addressing.c'), 'deps': deps},
  's3_timeouts': {'sources': files('test_s3_timeouts.c'), 'deps': deps},
  'endpoint_pool': {
    'sources': files('test_endpoint_pool.c'), 'deps': deps, 'threads': true,
    'wraps': ['getaddrinfo', 'freeaddrinfo'],
  },
  's3_parts': {'sources': files('test_s3_parts.c'), 'deps': deps, 'threads': true},
  'unlink_many': {'sources': files('test_unlink_many.c') + memstore_sources, 'deps': deps},
  'lease_protocol': {
    'sources': files('test_lease_protocol.c') + memstore_sources, 'deps': deps,
    'wraps': ['clock_boot'],
  },
  'sigv4': {'sources': files('test_sigv4.c'), 'deps': deps},
}

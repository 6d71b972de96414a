transport_sources += files(
  'admission.c', 'error_advice.c', 'blocking_request.c', 'concurrency_limit.c', 'connection_cache.c',
  'engine.c', 'sizing.c', 'stream.c', 'transfer.c', 'url.c',
)

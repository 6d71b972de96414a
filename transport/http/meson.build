transport_sources += files(
  'admission.c', 'blocking_request.c', 'concurrency_limit.c', 'engine.c', 'stream.c', 'transfer.c',
  'url.c',
)

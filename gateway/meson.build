microhttpd = dependency('libmicrohttpd', version: '>= 0.9.72')
gnutls = dependency('gnutls') # libmicrohttpd's own TLS library

gateway_sources = files(
  'arguments.c', 'backend.c', 'fault.c', 'sum.c', 'turnstile.c',
  'dir/assembly.c', 'dir/bucket.c', 'dir/complete.c', 'dir/copy.c', 'dir/fs.c', 'dir/list.c',
  'dir/object.c', 'dir/parts.c', 'dir/path.c', 'dir/read.c', 'dir/record.c', 'dir/root.c',
  'dir/shortlist.c', 'dir/temp.c', 'dir/upload.c', 'dir/write.c',
  's3/auth.c', 's3/buckets.c', 's3/chunked.c', 's3/copy.c', 's3/delete.c', 's3/get.c',
  's3/listings.c', 's3/multipart.c', 's3/operations.c', 's3/payload.c', 's3/put.c', 's3/reply.c',
  's3/request.c',
)
subdir('rdma')
gateway_sources += gateway_rdma_sources
gateway_deps = [wire, crypto] + gateway_rdma_deps

gateway_core = declare_dependency(
  link_with: static_library('gateway', gateway_sources, dependencies: gateway_deps),
  include_directories: '.',
  dependencies: wire,
)
gateway = executable('s3rdma-gateway',
  'clients.c', 'listener.c', 'main.c', 'response.c', 'server.c', 'tls.c',
  'upstream/body.c', 'upstream/exchange.c', 'upstream/headers.c', 'upstream/upstream.c',
  'watch/access_log.c', 'watch/metrics.c', 'watch/routes.c', 'watch/summary.c',
  dependencies: [gateway_core, transport, microhttpd, gnutls],
  install: true,
)

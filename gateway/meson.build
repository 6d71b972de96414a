microhttpd = dependency('libmicrohttpd', version: '>= 0.9.72')
gnutls = dependency('gnutls') # libmicrohttpd's own TLS library

gateway_sources = files(
  'arguments.c', 'backend.c', 'fault.c', 'sum.c', 'turnstile.c',
  'dir/assembly.c', 'dir/bucket.c', 'dir/complete.c', 'dir/copy.c', 'dir/fs.c', 'dir/list.c',
  'dir/object.c', 'dir/parts.c', 'dir/path.c', 'dir/read.c', 'dir/record.c', 'dir/root.c',
  'dir/shortlist.c', 'dir/temp.c', 'dir/upload.c', 'dir/write.c',
  'rdma/fabrics.c', 'rdma/keeper.c', 'rdma/reaper.c', 'rdma/stage.c', 'rdma/transfer.c',
  's3/auth.c', 's3/buckets.c', 's3/chunked.c', 's3/copy.c', 's3/delete.c', 's3/get.c',
  's3/listings.c', 's3/multipart.c', 's3/operations.c', 's3/payload.c', 's3/put.c', 's3/reply.c',
  's3/request.c',
)
gateway_deps = [wire, crypto]
if have_rc
  gateway_sources += files(
    'rdma/rc.c', 'rdma/rc_conn.c', 'rdma/rc_device.c', 'rdma/rc_dial.c', 'rdma/rc_events.c',
    'rdma/rc_route.c',
  )
  gateway_deps += [verbs, rdmacm]
endif
if have_ucx
  gateway_sources += files('rdma/segment.c', 'rdma/ucx.c', 'rdma/ucx_guard.c', 'rdma/ucx_peer.c')
  gateway_deps += ucx_context
endif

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

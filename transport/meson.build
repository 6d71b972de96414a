# The formats that the mount and the gateway both speak.
wire_lib = static_library('wire',
  's3/sigv4.c', 's3/xml.c', 'rdma/token.c', 'rdma/ucx_transports.c',
  dependencies: [base, crypto, expat],
)
wire = declare_dependency(link_with: wire_lib, dependencies: base)

if have_ucx
  ucx_context = declare_dependency(
    link_with: static_library('ucx_context', 'rdma/ucx_context.c', dependencies: [base, ucx]),
    dependencies: ucx,
  )
endif

transport_sources = files(
  'scratch.c', 'store.c',
  'aws/chain.c', 'aws/command.c', 'aws/fetch.c', 'aws/file.c', 'aws/ini.c', 'aws/keys.c',
  'aws/process.c', 'aws/provider.c', 'aws/remote.c', 'aws/search.c', 'aws/settings.c',
  'http/engine.c', 'http/errand.c', 'http/gate.c', 'http/lane.c', 'http/stream.c',
  'http/transfer.c', 'http/url.c',
  'rdma/common.c', 'rdma/fabric_table.c', 'rdma/http_fabric.c', 'rdma/watcher.c',
  's3/access.c', 's3/access_reply.c', 's3/call.c', 's3/chores.c', 's3/client.c', 's3/copy.c',
  's3/cursor.c', 's3/errors.c', 's3/filesum.c', 's3/greet.c', 's3/guard.c', 's3/health.c',
  's3/judge.c', 's3/listing.c', 's3/md5.c', 's3/meta.c', 's3/negotiate.c',
  's3/outage.c', 's3/pace.c', 's3/probe.c', 's3/refusal.c', 's3/relay.c', 's3/reply.c',
  's3/request.c', 's3/roster.c', 's3/site.c', 's3/stats.c', 's3/tokens.c', 's3/trial.c',
  's3/visit.c',
)
curl = dependency('libcurl', version: '>= 7.68')
transport_deps = [wire, curl, jansson]
if have_dc or have_rc
  transport_sources += files('rdma/nic.c', 'rdma/ports.c')
  transport_deps += verbs
endif
if have_dc
  transport_sources += files('rdma/dc.c')
  transport_deps += mlx5
endif
if have_rc
  transport_sources += files('rdma/rc.c')
  transport_deps += rdmacm
endif
if have_ucx
  transport_sources += files('rdma/ucx.c')
  transport_deps += ucx_context
endif
transport_lib = static_library('transport', transport_sources, dependencies: transport_deps)
transport = declare_dependency(link_with: transport_lib, dependencies: wire)

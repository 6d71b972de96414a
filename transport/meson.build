# The formats that the mount and the gateway both speak.
wire_lib = static_library('wire',
  'wire/sigv4.c', 'wire/xml.c', 'rdma/token.c', 'rdma/ucx_transports.c',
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
  'scratch_key.c', 'store.c', 'unlink_many.c',
  'lease/keeper.c', 'lease/lease.c', 'lease/object.c', 'lease/protocol.c', 'lease/table.c',
  'rdma/common.c', 'rdma/fabric_table.c', 'rdma/http_fabric.c', 'rdma/watcher.c',
)
subdir('aws')
subdir('http')
subdir('s3')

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

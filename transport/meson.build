# The formats that the mount and the gateway both speak.
wire_lib = static_library('wire',
  's3/sigv4.c', 's3/xml.c', 'rdma/token.c',
  dependencies: [base, crypto, expat],
)
wire = declare_dependency(link_with: wire_lib, dependencies: base)

fuse = dependency('fuse3', version: '>= 3.10')
fuse_api = fuse.version().version_compare('>= 3.12') ? 312 : 35

# All that needs no FUSE, so that it can be tested without a mount.
fs_lib = static_library('fs',
  'hostmem.c', 'inode.c', 'lookup.c', 'names.c', 'open.c', 'options.c', 'place.c', 'readdir.c',
  dependencies: cache,
)
fs = declare_dependency(link_with: fs_lib, dependencies: cache)

executable('s3rdmafs',
  'daemon.c', 'main.c', 'mount.c', 'ops_files.c', 'ops_ioctls.c', 'ops_names.c', 'session.c',
  'status.c',
  'doctor/bucket.c', 'doctor/command.c', 'doctor/disk.c', 'doctor/host.c', 'doctor/rdma.c',
  'doctor/report.c', 'doctor/specimen.c', 'doctor/trip.c', 'doctor/writes.c',
  'warm/bar.c', 'warm/command.c', 'warm/pass.c', 'warm/roots.c',
  c_args: '-DFUSE_USE_VERSION=@0@'.format(fuse_api),
  dependencies: [fs, fuse, jansson],
  install: true,
)

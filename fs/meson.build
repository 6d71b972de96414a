fuse = dependency('fuse3', version: '>= 3.10')
fuse_api = fuse.version().version_compare('>= 3.12') ? 312 : 35

subdir('ns')

# All that needs no FUSE, so that it can be tested without a mount.
fs_lib = static_library('fs',
  'bar.c', 'command.c', 'hostmem.c', 'mounts.c', 'place.c',
  'options/cache.c', 'options/hints.c', 'options/mount.c', 'options/parse.c', 'options/rdma.c',
  'options/store.c', 'options/table.c',
  ns_sources,
  'status/command.c', 'status/metrics.c', 'status/people.c', 'status/report.c', 'umount/holders.c',
  'recover/command.c', 'recover/extract.c', 'recover/list.c', 'sync/command.c',
  'warm/command.c', 'warm/pass.c', 'warm/roots.c',
  c_args: '-Wno-missing-field-initializers', # the tables leave out what is zero
  dependencies: [cache, jansson],
)
fs = declare_dependency(link_with: fs_lib, dependencies: cache)

executable('s3rdmafs',
  'attach.c', 'call.c', 'caller.c', 'close_rule.c', 'daemon.c', 'dropper.c', 'kernel_flags.c',
  'main.c', 'mount.c', 'ops_attrs.c', 'ops_files.c', 'ops_ioctls.c', 'ops_names.c', 'passed_fd.c',
  'session.c', 'workers.c',
  'doctor/bucket.c', 'doctor/command.c', 'doctor/disk.c', 'doctor/host.c', 'doctor/rdma.c',
  'doctor/report.c', 'doctor/specimen.c', 'doctor/trip.c', 'doctor/writes.c',
  'status/collect.c', 'umount/command.c',
  c_args: [
    '-DFUSE_USE_VERSION=@0@'.format(fuse_api),
    '-DHAVE_FUSE_CUSTOM_IO=@0@'.format(fuse.version().version_compare('>= 3.14').to_int()),
  ],
  dependencies: [fs, fuse, jansson],
  install: true,
)

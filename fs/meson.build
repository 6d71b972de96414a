libfuse = dependency('fuse3', version: '>= 3.10')
fuse_api = libfuse.version().version_compare('>= 3.12') ? 312 : 35
fuse = declare_dependency(
  dependencies: libfuse,
  compile_args: [
    '-DFUSE_USE_VERSION=@0@'.format(fuse_api),
    '-DHAVE_FUSE_CUSTOM_IO=@0@'.format(libfuse.version().version_compare('>= 3.14').to_int()),
  ],
)

subdir('ns')

# The parts that unit tests and fuzz targets link. They do not need libfuse.
fs_lib = static_library('fs',
  'activity/call.c', 'activity/top.c', 'activity/top_table.c',
  'direct/program_memory.c', 'direct/scheduler.c', 'direct/segment_cache.c', 'direct/server.c',
  'host/sizing.c',
  'options/cache.c', 'options/parse.c', 'options/mount.c', 'options/options.c', 'options/rdma.c',
  'options/spec.c', 'options/store.c', 'options/suggestions.c', 'options/table.c',
  'options/usage_error.c',
  'process/identity.c', 'process/intent.c',
  ns_sources,
  c_args: '-Wno-missing-field-initializers', # tables leave out the fields that are zero
  dependencies: [cache, jansson],
)
fs = declare_dependency(link_with: fs_lib, dependencies: cache)

executable('s3rdmafs',
  'main.c',
  'cli/arguments.c', 'cli/help.c', 'cli/progress_bar.c', 'cli/report_output.c',
  'cli/doctor/bucket.c', 'cli/doctor/command.c', 'cli/doctor/disk.c', 'cli/doctor/output.c',
  'cli/doctor/rdma.c', 'cli/doctor/round_trip.c', 'cli/doctor/test_object.c',
  'cli/doctor/trial_mount.c', 'cli/doctor/writes.c',
  'cli/mount/command.c', 'cli/mount/disk_dir.c', 'cli/mount/lifecycle.c',
  'cli/mount/missing_prefix.c', 'cli/mount/mount_point.c', 'cli/mount/setup.c',
  'cli/recover/command.c', 'cli/recover/extract.c', 'cli/recover/list.c',
  'cli/refresh/command.c',
  'cli/run/command.c',
  'cli/status/command.c', 'cli/status/prometheus_output.c', 'cli/status/text_output.c',
  'cli/sync/command.c',
  'cli/top/command.c', 'cli/top/text_output.c',
  'cli/umount/busy_processes.c', 'cli/umount/command.c',
  'cli/warm/command.c', 'cli/warm/file_list.c', 'cli/warm/pass.c', 'cli/warm/paths.c',
  'cli/warm/tree_walk.c',
  'control/client.c', 'control/status_json.c',
  'fuse/activity_report.c',
  'fuse/invalidation.c', 'fuse/kernel_flags.c', 'fuse/kernel_mount.c', 'fuse/killable_request.c',
  'fuse/ops_attrs.c', 'fuse/ops_files.c', 'fuse/ops_ioctls.c', 'fuse/ops_names.c', 'fuse/ops_read.c',
  'fuse/ops_flock.c', 'fuse/page_cache.c', 'fuse/passed_fd.c', 'fuse/passthrough.c',
  'fuse/session.c', 'fuse/status_report.c',
  'fuse/worker_pool.c',
  'host/daemon.c', 'host/mount_table.c',
  'process/caller.c', 'process/close_rule.c',
  c_args: '-Wno-missing-field-initializers',
  dependencies: [fs, fuse, jansson],
  install: true,
)

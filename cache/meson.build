subdir('disk')

# The folders are in order: each calls only into disk/ and those that are listed before it.
# disk/ itself calls only into ranges/ and pool/.
cache_lib = static_library('cache',
  'ranges/part_grid.c', 'ranges/ranges.c',
  'pool/buddy.c', 'pool/buf.c', 'pool/fence.c', 'pool/pool.c',
  'index/answer.c', 'index/database.c', 'index/index.c', 'index/known_names.c', 'index/learn.c',
  'index/position.c', 'index/record.c', 'index/saved_attrs.c',
  'memory/budget.c', 'memory/cached_extent.c', 'memory/eviction.c', 'memory/object_version.c',
  'meta/merge.c', 'meta/posix_attrs.c', 'meta/xattrs.c',
  'read/active_readers.c', 'read/cached_read.c', 'read/fetch.c', 'read/object_prefetch.c',
  'read/read_context.c', 'read/readahead.c', 'read/readahead_streams.c',
  'read/readahead_window.c',
  'upload/abort.c', 'upload/commit_verdict.c', 'upload/conditional_commit.c', 'upload/multipart.c',
  'upload/part_window.c', 'upload/sent_parts.c', 'upload/upload.c',
  'kept_changes/files.c', 'kept_changes/inventory.c', 'kept_changes/manifest.c',
  'write/commit_requests.c', 'write/commit_plan.c', 'write/copied_parts.c', 'write/dirty_file.c',
  'write/kept_replay.c',
  'write/kept_save.c', 'write/dirty_parts.c', 'write/write_buffers.c', 'write/writeback.c',
  'file/backing.c',
  'file/commit.c', 'file/commit_dirty.c', 'file/commit_failure.c', 'file/deferred_commit.c',
  'file/dirty_lifecycle.c', 'file/file.c', 'file/flush.c', 'file/io_lock.c', 'file/metadata.c',
  'file/read.c', 'file/recover.c', 'file/rename.c', 'file/retry.c', 'file/state.c',
  'file/unlink_open.c', 'file/write.c',
  'direct/direct_plan.c', 'direct/direct_read.c',
  'cache.c', 'name_spool.c', 'origin.c', 'sizing.c',
  disk_sources,
  dependencies: [transport, jansson, dependency('liburing'), sqlite],
)
cache = declare_dependency(link_with: cache_lib, dependencies: transport)

ns_sources = files(
  'ops/dir_marker.c',
  'ops/mime.c',
  'ops/open.c',
  'ops/readdir.c',
  'ops/remove.c',
  'ops/rename.c',
  'ops/rename_tree.c',
  'ops/xattr.c',

  'kept/recover.c',
  'kept/resume.c',
  'kept/retry.c',
  'kept/sync.c',

  'lookup/create_check.c',
  'lookup/lookup.c',
  'lookup/result.c',
  'lookup/root_marker.c',

  'inode/inode.c',
  'inode/invalidate.c',
  'inode/path_pin.c',
  'inode/stat.c',

  'prefetch/access_pattern.c',
  'prefetch/list_prefetch.c',
  'prefetch/listing_page.c',
  'prefetch/stat_prefetch.c',
)

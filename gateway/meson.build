microhttpd = dependency('libmicrohttpd', version: '>= 0.9.72')
gnutls = dependency('gnutls') # libmicrohttpd's own TLS library

# The core needs neither the HTTP server nor the S3 client, so tests and fuzzers can link it alone.
gateway_sources = files(
  'arguments.c',
  'common/checksum_value.c', 'common/fair_semaphore.c', 'common/s3_error.c', 'common/s3_headers.c',
  'backend/byte_range.c', 'backend/copy_rules.c', 'backend/object.c', 'backend/preconditions.c',
  'backend/dir/crash_recovery.c', 'backend/dir/dir_backend.c', 'backend/dir/filesystem_check.c',
  'backend/dir/files/file_ops.c', 'backend/dir/files/key_path.c',
  'backend/dir/files/key_tree.c',
  'backend/dir/files/object_commit.c', 'backend/dir/files/object_lookup.c',
  'backend/dir/files/permissions.c', 'backend/dir/files/preallocation.c',
  'backend/dir/files/same_bytes.c',
  'backend/dir/files/root.c', 'backend/dir/files/temp_file.c',
  'backend/dir/files/top_k.c', 'backend/dir/files/xattr_record.c',
  'backend/dir/multipart/complete.c', 'backend/dir/multipart/in_place_file.c',
  'backend/dir/multipart/parts.c', 'backend/dir/multipart/upload.c',
  'backend/dir/operations/buckets.c', 'backend/dir/operations/copy_object.c',
  'backend/dir/operations/get_object.c', 'backend/dir/operations/list_objects.c',
  'backend/dir/operations/put_object.c', 'backend/dir/operations/rename_object.c',
  's3/dispatch.c', 's3/operations.c',
  's3/handlers/buckets.c', 's3/handlers/copy_object.c', 's3/handlers/delete_object.c',
  's3/handlers/forward.c', 's3/handlers/get_object.c', 's3/handlers/listings.c',
  's3/handlers/multipart.c', 's3/handlers/put_object.c', 's3/handlers/rename_object.c',
  's3/request/aws_chunked.c', 's3/request/payload.c', 's3/request/reply.c', 's3/request/request.c',
  's3/request/sigv4_verify.c', 's3/request/stored_headers.c', 's3/request/xml_writer.c',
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
  'main.c',
  'backend/upstream/forward.c', 'backend/upstream/header_filter.c',
  'backend/upstream/request_body.c', 'backend/upstream/upstream_backend.c',
  'http/connection_limits.c', 'http/listener.c', 'http/response.c', 'http/server.c', 'http/tls.c',
  'metrics/access_log.c', 'metrics/metrics.c', 'metrics/monitoring_routes.c',
  'metrics/request_summary.c',
  dependencies: [gateway_core, transport, microhttpd, gnutls],
  install: true,
)

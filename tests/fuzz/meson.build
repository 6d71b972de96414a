# Without the option nothing here is built, but clang-tidy still learns how it would be.
fuzz_lib = static_library('fuzz', 'fuzz.c', dependencies: base, build_by_default: false)
mount_layers = declare_dependency(
  include_directories: ['../../cache', '../../fs', '../../transport'],
  dependencies: [fs, curl],
)
gateway_fixture = declare_dependency(
  link_whole: static_library('gateway_fixture', 'gateway_fixture.c',
    dependencies: gateway_core,
    build_by_default: false,
  ),
  dependencies: gateway_core,
)
gateway_arguments = declare_dependency(
  link_with: static_library('gateway_arguments', 'gateway_arguments.c',
    dependencies: gateway_core,
    build_by_default: false,
  ),
)
http_fixture = declare_dependency(sources: 'http_fixture.c', dependencies: mount_layers)
http_calls = [
  'clock_now', 'curl_easy_getinfo', 'curl_easy_setopt', 'http_engine_create', 'http_submit',
  'workq_add',
]

# For each target: what it links, and the calls that it stands in for.
foreach name, target : {
  'cache_files': [mount_layers, ['pthread_timedjoin_np']],
  'chunked': [gateway_core, []],
  'credentials': [http_fixture, http_calls + 'aws_read_file'],
  'listings': [mount_layers, []],
  'metadata': [mount_layers, ['attrs_edit', 'attrs_get_meta', 'ns_getattr']],
  'options': [[mount_layers, gateway_arguments], ['aws_read_file', 'fopen64']],
  'records': [gateway_fixture, ['clock_gettime', 'fsync']],
  'replies': [http_fixture, http_calls],
  'requests': [gateway_fixture, ['clock_gettime', 'fsync']],
  'tokens': [[gateway_core, ucx], []],
}
  # Where a kernel randomises 32 bits, a PIE may land on the memory of older sanitizers.
  link_args = ['-fsanitize=fuzzer', '-no-pie']
  foreach call : ['random_bytes', 'time'] + target[1]
    link_args += '-Wl,--wrap=' + call
  endforeach
  executable('fuzz_' + name, 'fuzz_@0@.c'.format(name),
    dependencies: target[0],
    link_whole: fuzz_lib,
    link_args: link_args,
    build_by_default: get_option('fuzz'),
  )
endforeach

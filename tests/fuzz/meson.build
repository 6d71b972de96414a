# For each target: its other sources, its layers, and the calls that it stands in for.
fuzz_targets = {
  'metadata': [[], [fs, curl], ['attrs_edit', 'attrs_get_meta']],
  'options': [[], [fs], ['fopen64']],
  'tokens': [[], [gateway_core, ucx], []],
}
fuzz_includes = include_directories('../../cache', '../../fs', '../../transport')

# Without the option nothing here is built, but clang-tidy still learns how it would be.
fuzz_lib = static_library('fuzz', 'fuzz.c', dependencies: base, build_by_default: false)

foreach name, target : fuzz_targets
  # Where a kernel randomises 32 bits, a PIE may land on older sanitizers' memory.
  link_args = ['-fsanitize=fuzzer', '-no-pie']
  foreach call : ['random_bytes', 'time'] + target[2]
    link_args += '-Wl,--wrap=' + call
  endforeach
  executable('fuzz_' + name, 'fuzz_@0@.c'.format(name), target[0],
    include_directories: fuzz_includes,
    dependencies: target[1],
    link_whole: fuzz_lib,
    link_args: link_args,
    build_by_default: get_option('fuzz'),
  )
endforeach

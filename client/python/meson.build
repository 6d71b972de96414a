# Users install the package with pip. This build of its module is for the tests and the benchmark.
python = dependency('python3', version: '>= 3.9', include_type: 'system',
  required: get_option('tests').enabled())
if python.found()
  shared_module('_native', 'native/module.c',
    name_prefix: '',
    include_directories: client_inc,
    link_with: client_core,
    dependencies: python.partial_dependency(compile_args: true, includes: true),
  )
endif

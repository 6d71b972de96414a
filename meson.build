project('s3rdmafs', 'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

bindir = get_option('prefix') / get_option('bindir')
docdir = get_option('datadir') / 'doc/s3rdmafs'
cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-D_FILE_OFFSET_BITS=64',
  '-fvisibility=hidden', # or a name of ours would replace a library's own
  '-Wno-unused-parameter', '-Wshadow', '-Wmissing-prototypes', '-Wstrict-prototypes', '-Wvla',
  language: 'c',
)
if get_option('fuzz')
  # The depth of the stack varies with its address, and would make no two runs alike.
  add_project_arguments(
    '-fsanitize=fuzzer-no-link', '-fno-sanitize-coverage=stack-depth', '-fno-sanitize-recover=all',
    language: 'c',
  )
endif

threads = dependency('threads')
crypto = dependency('libcrypto')
isal = dependency('libisal')
expat = dependency('expat')
jansson = dependency('jansson')
sqlite = dependency('sqlite3', version: '>= 3.24')
cc.has_header('uthash.h', required: true)

verbs = dependency('libibverbs', required: get_option('dc').enabled() or get_option('rc').enabled())
mlx5 = dependency('libmlx5', required: get_option('dc'))
rdmacm = dependency('librdmacm', required: get_option('rc'))
ucx = dependency('ucx', version: '>= 1.12', required: get_option('ucx'))
have_dc = verbs.found() and mlx5.found()
have_rc = verbs.found() and rdmacm.found()
have_ucx = ucx.found()

# See include/base/nosleep.h. The default build type is left out, as users install it.
is_debug = get_option('buildtype') == 'debug' or get_option('b_sanitize') != 'none'
check_locks = is_debug and not get_option('fuzz')

# "s3rdmafs run" finds the preload by a relative path, unless a directory is outside the prefix.
preload_dir = get_option('libdir') / 's3rdmafs'
bindir_to_prefix = get_option('prefix')
if not get_option('bindir').startswith('/')
  bindir_to_prefix = ''
  foreach level : get_option('bindir').split('/')
    bindir_to_prefix += level in ['', '.'] ? '' : '../'
  endforeach
endif

config = configuration_data()
config.set_quoted('S3RDMAFS_VERSION', meson.project_version())
config.set_quoted('PRELOAD_DIR_FROM_BINDIR', bindir_to_prefix / preload_dir)
config.set10('CHECK_LOCKS', check_locks)
config.set10('HAVE_DC', have_dc)
config.set10('HAVE_RC', have_rc)
config.set10('HAVE_UCX', have_ucx)
config.set10('HAVE_ISAL_CRC64NVME', cc.has_function('crc64_rocksoft_refl', dependencies: isal))
subdir('include')

# Each layer is a static library that links only the layers below it.
subdir('base')
subdir('transport')
subdir('cache')
subdir('fs')
subdir('gateway')
subdir('client')
subdir('contrib/bench')
subdir('contrib/completion')
subdir('contrib/man')
subdir('contrib/packaging/systemd')
subdir('tests/unit')
subdir('tests/harness/direct-client')
subdir('tests/harness/disk-faults')
subdir('tests/harness/fake-mlx5')
subdir('tests/harness/interrupted-reader')
subdir('tests/harness/rdma-peers')
subdir('tests/fuzz')

# mount(8) looks for its helpers in /sbin alone, which only root can write.
helper_dir = get_option('sbindir')
if get_option('prefix') in ['/usr', '/usr/local']
  helper_dir = import('fs').is_symlink('/sbin') ? '/usr/sbin' : '/sbin'
endif
install_symlink('mount.s3rdmafs', pointing_to: bindir / 's3rdmafs', install_dir: helper_dir)

install_data('CHANGELOG.md', install_dir: docdir)
install_subdir('docs', strip_directory: true, install_dir: docdir)

summary({'dc': have_dc, 'rc': have_rc, 'ucx': have_ucx}, section: 'Fabrics', bool_yn: true)

executable('fuse-ceiling', 'fuse-ceiling.c', dependencies: dependency('fuse3', version: '>= 3.10'))

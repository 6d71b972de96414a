configure_file(output: 'config.h', configuration: config)
inc = include_directories('.')

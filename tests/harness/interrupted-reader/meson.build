if not get_option('tests').disabled()
  executable('interrupted-reader', 'reader.c', dependencies: threads)
endif

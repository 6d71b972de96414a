completions = get_option('datadir') / 'bash-completion/completions'
install_data('s3rdmafs.bash', rename: 's3rdmafs', install_dir: completions)
install_symlink('s3rdma-gateway', pointing_to: 's3rdmafs', install_dir: completions)

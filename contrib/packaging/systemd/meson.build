foreach unit : ['s3rdmafs@.service', 's3rdma-gateway.service']
  configure_file(
    input: unit,
    output: '@PLAINNAME@',
    command: ['sed', 's|/usr/bin/s3rdma|' + bindir + '/s3rdma|', '@INPUT@'],
    capture: true,
    install_dir: 'lib/systemd/system',
  )
endforeach
install_data('s3rdma-gateway.sysusers', rename: 's3rdma-gateway.conf', install_dir: 'lib/sysusers.d')

# Install this as an example. In /etc, installing again would overwrite the user's keys.
install_data('gateway.conf', install_dir: docdir / 'examples')

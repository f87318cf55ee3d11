# SPDX-License-Identifier: Apache-2.0
core_sources += files(
  'balloon.c',
  'blk.c',
  'console.c',
  'device.c',
  'fs.c',
  'kind.c',
  'mmio.c',
  'net.c',
  'pci.c',
  'queue.c',
  'rng.c',
  'snapshot.c',
  'traffic.c',
  'vhost_user.c',
  'virtiofsd.c',
  'vsock.c',
)

# SPDX-License-Identifier: Apache-2.0
core_sources += files(
  'bus.c',
  'cmos.c',
  'i8042.c',
  'limiter.c',
  'msix.c',
  'pc_power.c',
  'pci.c',
  'pl031.c',
  'pl061.c',
  'serial.c',
)

subdir('disk')
subdir('fs')
subdir('net')
subdir('virtio')
subdir('vsock')

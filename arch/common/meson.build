# SPDX-License-Identifier: Apache-2.0
core_sources += files(
  'cmdline.c',
  'host_pmu.c',
  'kernel_config.c',
  'kernel_file.c',
  'machine.c',
  'sample.c',
  'virtio.c',
)

# SPDX-License-Identifier: Apache-2.0
core_sources += files(
  'bare_metal.c',
  'cmdline.c',
  'cpu_template.c',
  'cpu_template_names.c',
  'device_memory.c',
  'host_pmu.c',
  'kernel_config.c',
  'kernel_file.c',
  'machine.c',
  'pe.c',
  'sample.c',
  'unified.c',
  'virtio.c',
)

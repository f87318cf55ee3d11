# SPDX-License-Identifier: Apache-2.0
core_sources += files(
  'pmu.c',
  'rdpmc.c',
  'store.c',
)

if host_machine.cpu_family() == 'x86_64'
  core_sources += files(
    'hardware.c',
    'model.c',
    'pebs.c',
  )
endif

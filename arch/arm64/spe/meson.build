# SPDX-License-Identifier: Apache-2.0
core_sources += files(
  'buffer.c',
  'errata.c',
)

if host_machine.cpu_family() == 'aarch64'
  core_sources += files(
    'spe.c',
  )
endif

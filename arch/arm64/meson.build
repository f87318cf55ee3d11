# SPDX-License-Identifier: Apache-2.0
# Functions of bytes, which need no /dev/kvm. They are built and tested on every host.
core_sources += files(
  'devicetree.c',
  'image.c',
  'mmu.c',
  'unwind.c',
)

if host_machine.cpu_family() == 'aarch64'
  core_sources += files(
    'arm64.c',
    'boot.c',
    'cpu.c',
    'cpu_state.c',
    'debug.c',
    'gic.c',
    'gic_state.c',
    'interrupts.c',
    'pmu.c',
    'probe.c',
    'registers.c',
    'sample.c',
    'state.c',
  )
endif

subdir('spe')

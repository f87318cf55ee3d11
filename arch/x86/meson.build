# SPDX-License-Identifier: Apache-2.0
# Functions of bytes, which need no /dev/kvm. They are built and tested on every host.
core_sources += files(
  'acpi.c',
  'aml.c',
  'boot_info.c',
  'bzimage.c',
  'cpuid.c',
  'cpuid_state.c',
  'elf.c',
  'image.c',
  'kaslr.c',
  'mmu.c',
  'mmu_view.c',
  'mptable.c',
  'multiboot.c',
  'pmu_filter.c',
  'table.c',
  'unwind.c',
)

if host_machine.cpu_family() == 'x86_64'
  core_sources += files(
    'boot.c',
    'clock_state.c',
    'cpu.c',
    'debug.c',
    'dump.c',
    'entry.c',
    'halt.c',
    'interrupts.c',
    'msr_state.c',
    'pmu.c',
    'probe.c',
    'registers.c',
    'sample.c',
    'state.c',
    'x86.c',
  )
endif

subdir('pebs')

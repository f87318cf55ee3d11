# SPDX-License-Identifier: Apache-2.0
# tools/bench builds only these.
bench_programs = [vmm_command]
if get_option('static')
  bench_programs += vmm_static
endif
foreach name : ['blk', 'enable']
  bench_programs += executable('bench-' + name, name + '.c',
    include_directories: include_directories('../..'),
    link_with: rig,
    dependencies: [libvmm_dep, cmocka])
endforeach
bench_programs += executable('bench-rewind', 'rewind.c', dependencies: libvmm_dep)
bench_programs += executable('bench-profiler', 'profiler.c', '../unit/fake_linux.c',
  dependencies: command_dep)
if host_machine.cpu_family() == 'x86_64'
  bench_programs += executable('bench-bare', 'bare.c')
  bench_programs += split_guests
endif
alias_target('bench-programs', bench_programs)

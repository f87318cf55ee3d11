# SPDX-License-Identifier: Apache-2.0
# Programs that tools/lab puts on the PATH of its host
executable('lab-workload', 'guests/workload.c', 'guests/spe_check.c',
  link_args: '-static',
  override_options: 'b_sanitize=none')
executable('lab-embedder', 'guests/embedder.c', dependencies: libvmm_dep)
executable('lab-terminal', 'guests/terminal.c')
if host_machine.cpu_family() == 'aarch64'
  executable('lab-host-abi', 'guests/host_abi.c',
    include_directories: include_directories('..'),
    dependencies: libvmm_dep)
endif

if get_option('tests')
  cmocka = dependency('cmocka')
  rig = static_library('rig', 'unit/driver.c', 'unit/rig.c', include_directories: include_directories('..'))
  foreach name : [
    'arm64_boot',
    'arm64_mmu',
    'devices',
    'host_pmu',
    'library',
    'pool',
    'spe_buffer',
    'units',
  ]
    test(name, executable('unit-' + name, 'unit' / name + '.c',
      include_directories: include_directories('..'),
      link_with: rig,
      dependencies: [libvmm_dep, cmocka]))
  endforeach
endif

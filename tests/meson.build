# SPDX-License-Identifier: Apache-2.0
# Programs that tools/lab puts on the PATH of its host
executable('lab-workload', 'guests/workload.c', 'guests/spe_check.c',
  # Away from where other programs are, so that its samples can be told by their address
  link_args: ['-static', '-Wl,-Ttext-segment=0x30000000'],
  override_options: 'b_sanitize=none')
# The same as most programs are, but with frame pointers
executable('lab-workload-pie', 'guests/workload.c', 'guests/spe_check.c',
  c_args: ['-fno-omit-frame-pointer', '-fno-inline', '-fno-optimize-sibling-calls'],
  pie: true,
  override_options: ['b_sanitize=none', 'optimization=1'])
executable('lab-memory', 'guests/memory_workload.c', dependencies: dependency('threads'))
executable('lab-embedder', 'guests/embedder.c', dependencies: libvmm_dep)
wrapped = []
foreach name : ['aligned_alloc', 'asprintf', 'calloc', 'epoll_create1', 'epoll_ctl', 'eventfd', 'free',
  'ioctl', 'malloc', 'mmap64', 'munmap', 'pthread_create', 'realloc', 'reallocarray', 'realpath',
  'strdup', 'strndup',
  'timerfd_create']
  wrapped += '-Wl,--wrap=' + name
endforeach
executable('lab-library', 'guests/library.c', 'guests/faults.c', link_args: wrapped,
  dependencies: libvmm_dep)
executable('lab-load', 'bench/load.c')
if get_option('b_sanitize') == 'thread'
  executable('race', 'guests/race.c', include_directories: include_directories('..'),
    dependencies: libvmm_dep)
endif
executable('lab-hostile', 'guests/hostile/host.c', dependencies: libvmm_dep)
executable('lab-rewind', 'guests/rewind.c', dependencies: libvmm_dep)
executable('lab-debugger', 'guests/debugger.c', dependencies: libvmm_dep)
executable('lab-example-debugger', '../examples/debugger.c', dependencies: libvmm_dep)
executable('lab-harness', '../examples/fuzz/harness.c', dependencies: libvmm_dep)
executable('lab-page-handler', '../examples/page_handler.c', dependencies: dependency('json-c'))
executable('lab-merge-diff', '../examples/merge_diff.c')
executable('lab-tap', 'guests/tap.c')
shared_module('lab-intruder', 'guests/intruder.c', name_prefix: '')
executable('lab-typist', 'guests/typist.c')
executable('lab-terminal', 'guests/terminal.c')
if host_machine.cpu_family() == 'aarch64'
  executable('lab-spe-churn', 'guests/arm64_spe_churn.c',
    include_directories: include_directories('..'), dependencies: libvmm_dep)
  executable('lab-aim', 'guests/aim.c', dependencies: libvmm_dep)
  foreach name, parts : {
    'lab-host-abi': ['check', 'check_answers', 'check_memory', 'check_pins', 'check_vcpus'],
    'lab-host-abi-fuzz': ['fuzz', 'fuzz_memory', 'fuzz_pins', 'fuzz_round', 'fuzz_switch',
      'fuzz_vcpu'],
  }
    sources = ['guests/host_abi/vm.c']
    foreach part : parts
      sources += 'guests/host_abi' / part + '.c'
    endforeach
    executable(name, sources, include_directories: include_directories('..'),
      dependencies: libvmm_dep)
  endforeach
endif
if host_machine.cpu_family() == 'x86_64'
  executable('lab-x86-flags', 'guests/x86_flags.c')
  pebs_guest = executable('lab-x86-pebs', 'guests/x86_pebs.c',
    c_args: ['-ffreestanding', '-fno-pie', '-fno-stack-protector', '-mno-red-zone',
      '-mgeneral-regs-only', '-fcf-protection=branch'],
    link_args: ['-nostdlib', '-static', '-no-pie'],
    override_options: 'b_sanitize=none')
endif

if get_option('tests') and host_machine.cpu_family() == 'x86_64'
  snapshot_guest = executable('x86-snapshot', 'guests/x86_snapshot.c',
    c_args: ['-ffreestanding', '-fno-pie', '-fno-stack-protector', '-mno-red-zone',
      '-mgeneral-regs-only', '-fcf-protection=none'],
    link_args: ['-nostdlib', '-static', '-no-pie', '-Wl,-Ttext-segment=0x100000'],
    override_options: 'b_sanitize=none')
  test('x86_state_kvm', executable('unit-x86_state_kvm', 'unit/x86_state_kvm.c',
    c_args: '-DGUEST="@0@"'.format(snapshot_guest.full_path()),
    include_directories: include_directories('..'),
    dependencies: [libvmm_dep, dependency('cmocka')]),
    depends: snapshot_guest)
  test('x86_debug', executable('unit-x86_debug', 'unit/x86_debug.c',
    link_args: '-Wl,--wrap=ioctl',
    include_directories: include_directories('..'),
    dependencies: [libvmm_dep, dependency('cmocka')]))
  foreach name : ['config_kvm', 'new_device']
    test(name, executable('unit-' + name, 'unit' / name + '.c',
      c_args: '-DGUEST="@0@"'.format(snapshot_guest.full_path()),
      include_directories: include_directories('..'),
      dependencies: [libvmm_dep, dependency('cmocka')]),
      depends: snapshot_guest)
  endforeach
endif

# Guests in assembly
assemble = [cc.cmd_array(), '-nostdlib', '-static', '-no-pie',
  '-Wl,-N,--no-warn-rwx-segments,--build-id=none', '@INPUT@', '-o', '@OUTPUT@']
if host_machine.cpu_family() == 'x86_64'
  foreach name, source : {'harness-guest': '../examples/fuzz/guest_x86_64.S',
    'x86-remap': 'guests/x86_remap.S', 'x86-tenant': 'guests/x86_tenant.S'}
    custom_target(input: source, output: 'lab-' + name, command: assemble, build_by_default: true)
  endforeach
else
  foreach name, source : {'harness-guest': '../examples/fuzz/guest_aarch64.S',
    'arm64-snapshot': 'guests/arm64_snapshot.S',
    'arm64-tick': 'guests/arm64_tick.S', 'arm64-aim': 'guests/arm64_aim.S'}
    custom_target(output: 'lab-' + name, build_by_default: true,
      input: custom_target(input: source, output: name + '.elf', command: assemble),
      command: [find_program('objcopy'), '-O', 'binary', '@INPUT@', '@OUTPUT@'])
  endforeach
endif

# Bare-metal guests for this machine's own /dev/kvm
if get_option('tests') and host_machine.cpu_family() == 'x86_64'
  foreach name, bits : {'64': '-m64', 'pvh': '-m32', 'multiboot': ['-m32', '-DMULTIBOOT']}
    custom_target(input: 'guests/x86_probe.c', output: 'x86-probe-' + name,
      command: [cc.cmd_array(), bits, '-O1', '-Wall', '-Werror', '-Wno-array-bounds',
        '-ffreestanding', '-fno-pie', '-fno-stack-protector', '-fcf-protection=none',
        '-mgeneral-regs-only', '-nostdlib', '-static', '-Wl,-Ttext-segment=0x100000',
        '@INPUT@', '-o', '@OUTPUT@'],
      depend_files: 'guests/x86_io.h', build_by_default: true)
  endforeach
  custom_target(input: 'guests/x86_debuggee.c', output: 'x86-debuggee',
    command: [cc.cmd_array(), '-O0', '-g', '-Wall', '-Werror', '-ffreestanding', '-fpie',
      '-fno-stack-protector', '-fcf-protection=none', '-mno-red-zone', '-mgeneral-regs-only',
      '-nostdlib', '-static', '-Wl,-Ttext-segment=0x200000', '@INPUT@', '-o', '@OUTPUT@'],
    depend_files: 'guests/x86_io.h', build_by_default: true)
  # With linux_banner it passes for Linux, whose user mode is not its own code.
  split_guests = []
  foreach name, flags : {'split': ['-Dlinux_banner=banner'], 'split-linux': []}
    split_guests += custom_target(input: 'guests/x86_split.c', output: 'x86-' + name,
      command: [cc.cmd_array(), flags, '-O1', '-Wall', '-Werror', '-ffreestanding', '-fpie',
        '-fno-omit-frame-pointer', '-fno-stack-protector', '-fcf-protection=none', '-mno-red-zone',
        '-mgeneral-regs-only', '-nostdlib', '-static', '-Wl,-Ttext-segment=0x100000',
        '@INPUT@', '-o', '@OUTPUT@'],
      depend_files: 'guests/x86_io.h', build_by_default: true)
  endforeach
endif

if get_option('tests')
  cmocka = dependency('cmocka')
  executable('list-routes', 'guests/list_routes.c', dependencies: command_dep)
  executable('known-profile', 'guests/known_profile.c', link_args: '-Wl,--build-id=sha1',
    dependencies: command_dep)
  rig = static_library('rig', 'unit/driver.c', 'unit/rig.c', include_directories: include_directories('..'))
  foreach name : [
    'arm64_boot',
    'arm64_mmu',
    'blk',
    'check',
    'cmdline',
    'command',
    'config',
    'devices',
    'diff',
    'exec',
    'fs',
    'helper',
    'host_budget',
    'host_pmu',
    'http',
    'initramfs',
    'kernel_file',
    'kvm_access',
    'library',
    'limiter',
    'link_host',
    'memory_devices',
    'net',
    'net_links',
    'partitions',
    'pebs',
    'pin_backends',
    'pool',
    'profile_formats',
    'power',
    'pool_threads',
    'spe_buffer',
    'text',
    'transports',
    'units',
    'unwind',
    'vhost_blk',
    'virtio',
    'vsock',
    'virtio_console',
    'x86_image',
    'x86_machine',
  ]
    test(name, executable('unit-' + name, 'unit' / name + '.c',
      include_directories: include_directories('..'),
      link_with: rig,
      dependencies: [command_dep, cmocka]))
  endforeach
  test('events', executable('unit-events', 'unit/events.c', 'fuzz/scratch.c',
    link_args: '-Wl,--wrap=syscall',
    dependencies: [command_dep, cmocka]))
  test('perf_hint', executable('unit-perf_hint', 'unit/perf_hint.c',
    link_args: '-Wl,--wrap=vmm_get_option,--wrap=vmm_get_counter,--wrap=vmm_get_kept_profile',
    dependencies: [command_dep, cmocka]))
  test('save', executable('unit-save', 'unit/save.c', '../vmm/command/init/directory.c',
    '../vmm/command/init/save.c', '../vmm/command/init/work.c',
    include_directories: include_directories('..'),
    dependencies: [libvmm_dep, cmocka]))
  foreach name : ['guest_linux', 'profile']
    test(name, executable('unit-' + name, 'unit' / name + '.c', 'unit/fake_linux.c',
      dependencies: [command_dep, cmocka]))
  endforeach
  profiled = shared_module('profiled', 'guests/profiled/library.c',
    c_args: ['-g', '-fomit-frame-pointer'],
    link_args: '-Wl,--build-id',
    override_options: ['b_sanitize=none', 'optimization=1'])
  test('program_names', executable('unit-program_names', 'unit/program_names.c',
    c_args: '-DLIBRARY="@0@"'.format(profiled.full_path()),
    dependencies: [command_dep, cmocka]),
    depends: profiled)
  test('mmds', executable('unit-mmds', 'unit/mmds.c', dependencies: [command_dep, cmocka]))
endif

if get_option('tests')
  test('dirty_log', executable('unit-dirty_log', 'unit/dirty_log.c',
    link_args: '-Wl,--wrap=ioctl',
    include_directories: include_directories('..'),
    dependencies: [libvmm_dep, cmocka]))
endif

if get_option('tests') and host_machine.cpu_family() == 'x86_64'
  wrapped = []
  foreach name : ['clock_now_ns', 'ioctl', 'madvise', 'io_uring_queue_init', 'io_uring_queue_exit',
    'io_uring_register_buffers_sparse', 'io_uring_register_buffers_update_tag']
    wrapped += '-Wl,--wrap=' + name
  endforeach
  test('x86_pebs_kvm', executable('unit-x86_pebs_kvm', 'unit/x86_pebs_kvm.c',
    c_args: '-DGUEST="@0@"'.format(pebs_guest.full_path()),
    link_args: wrapped,
    include_directories: include_directories('..'),
    dependencies: [libvmm_dep, cmocka]),
    depends: pebs_guest)
endif

if get_option('tests')
  subdir('bench')
endif

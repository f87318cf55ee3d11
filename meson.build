# SPDX-License-Identifier: Apache-2.0
project('vmm', 'c',
  version: '1.0.0',
  license: 'Apache-2.0',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'werror=true', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-DVMM_VERSION="@0@"'.format(meson.project_version()),
  '-Wconversion', '-Wformat=2', '-Wno-format-nonliteral', '-Wmissing-prototypes', '-Wshadow',
  '-Wstrict-prototypes', '-Wundef', '-Wvla', '-Wwrite-strings', '-Wno-unused-parameter',
  '-Wno-missing-field-initializers', '-fstack-protector-strong',
  language: 'c')

if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', '-fno-sanitize-recover=all', language: 'c')
endif

packages = ['libcap-ng', 'liblzma', 'libseccomp', 'liburing', 'libzstd', 'zlib']
dependencies = [dependency('threads'), cc.find_library('fdt', has_headers: 'libfdt.h')]
foreach name : packages
  dependencies += dependency(name)
endforeach

# Functions of bytes, which need no /dev/kvm. They are built and tested on every host.
portable_sources = files(
  'base/atomic_file.c',
  'base/decompress.c',
  'base/error.c',
  'base/file.c',
  'base/helper.c',
  'base/iov.c',
  'base/listener.c',
  'base/log.c',
  'base/loop.c',
  'base/memory.c',
  'base/memory_image.c',
  'base/state.c',
  'base/page_set.c',
  'base/thread.c',
  'base/units.c',
  'kvm/dirty_log.c',
  'kvm/eventfd.c',
  'kvm/kvm.c',
  'kvm/stats.c',
  'pin/backend_kvm.c',
  'pin/backend_mlock.c',
  'pin/backend_uring.c',
  'pin/budget.c',
  'pin/host_budget.c',
  'pin/huge.c',
  'pin/meter.c',
  'pin/pool.c',
  'pin/table.c',
  'pin/walk.c',
  'pin/window.c',
  'devices/bus.c',
  'devices/cmos.c',
  'devices/disk/disk.c',
  'devices/disk/image.c',
  'devices/disk/ring.c',
  'devices/disk/workers.c',
  'devices/i8042.c',
  'devices/limiter.c',
  'devices/pc_power.c',
  'devices/pl031.c',
  'devices/pl061.c',
  'devices/msix.c',
  'devices/net/frames.c',
  'devices/net/guard.c',
  'devices/net/passt.c',
  'devices/net/responder.c',
  'devices/net/spec.c',
  'devices/net/stream.c',
  'devices/net/tap.c',
  'devices/net/tcp.c',
  'devices/pci.c',
  'devices/serial.c',
  'devices/virtio/balloon.c',
  'devices/virtio/blk.c',
  'devices/virtio/console.c',
  'devices/virtio/device.c',
  'devices/virtio/fs.c',
  'devices/virtio/mmio.c',
  'devices/virtio/net.c',
  'devices/virtio/pci.c',
  'devices/virtio/queue.c',
  'devices/virtio/rng.c',
  'devices/virtio/snapshot.c',
  'devices/virtio/traffic.c',
  'devices/virtio/vhost_user.c',
  'devices/virtio/virtiofsd.c',
  'devices/virtio/vsock.c',
  'devices/vsock/batch.c',
  'devices/vsock/connection.c',
  'arch/cmdline.c',
  'arch/host_pmu.c',
  'arch/kernel_config.c',
  'arch/kernel_file.c',
  'arch/machine.c',
  'arch/sample.c',
  'arch/virtio.c',
  'arch/arm64/devicetree.c',
  'arch/arm64/errata.c',
  'arch/arm64/image.c',
  'arch/arm64/mmu.c',
  'arch/arm64/spe_buffer.c',
  'arch/arm64/unwind.c',
  'arch/x86/mmu.c',
  'arch/x86/mmu_view.c',
  'arch/x86/pebs_pmu.c',
  'arch/x86/pebs_rdpmc.c',
  'arch/x86/pebs_store.c',
  'arch/x86/acpi.c',
  'arch/x86/aml.c',
  'arch/x86/boot_info.c',
  'arch/x86/bzimage.c',
  'arch/x86/cpuid.c',
  'arch/x86/cpuid_state.c',
  'arch/x86/elf.c',
  'arch/x86/image.c',
  'arch/x86/kaslr.c',
  'arch/x86/mptable.c',
  'arch/x86/pmu_filter.c',
  'arch/x86/table.c',
  'arch/x86/unwind.c',
)

arch_sources = {
  'aarch64': files(
    'arch/arm64/arm64.c',
    'arch/arm64/boot.c',
    'arch/arm64/cpu.c',
    'arch/arm64/cpu_state.c',
    'arch/arm64/gic.c',
    'arch/arm64/gic_state.c',
    'arch/arm64/pmu.c',
    'arch/arm64/probe.c',
    'arch/arm64/sample.c',
    'arch/arm64/spe.c',
    'arch/arm64/state.c',
  ),
  'x86_64': files(
    'arch/x86/boot.c',
    'arch/x86/clock_state.c',
    'arch/x86/cpu.c',
    'arch/x86/dump.c',
    'arch/x86/entry.c',
    'arch/x86/msr_state.c',
    'arch/x86/halt.c',
    'arch/x86/pebs.c',
    'arch/x86/pebs_hardware.c',
    'arch/x86/pebs_model.c',
    'arch/x86/pmu.c',
    'arch/x86/probe.c',
    'arch/x86/sample.c',
    'arch/x86/state.c',
    'arch/x86/x86.c',
  ),
}
if host_machine.cpu_family() not in arch_sources
  error('vmm runs on arm64 and x86-64 hosts only')
endif

# The guest's first process. It runs before the guest has any libraries.
init = executable('vmm-init',
  'vmm/init/command.c',
  'vmm/init/drivers.c',
  'vmm/init/host.c',
  'vmm/init/job.c',
  'vmm/init/main.c',
  'vmm/init/mounts.c',
  'vmm/init/network.c',
  'vmm/init/out.c',
  'vmm/init/streams.c',
  c_args: get_option('fuzz') ? ['-fno-sanitize=all'] : [],
  link_args: ['-static', '-s', '-Wl,--gc-sections'],
  pie: false,
  override_options: ['b_sanitize=none', 'b_coverage=false', 'b_pie=false'])

embed = find_program('tools/embed')
init_program = custom_target(input: init, output: 'init_program.c',
  command: [embed, 'init_program', '@INPUT@'],
  capture: true)

vmm_sources = files(
  'vmm/api.c',
  'vmm/builtin_init.c',
  'vmm/check.c',
  'vmm/check_host.c',
  'vmm/check_kernel.c',
  'vmm/command.c',
  'vmm/counters.c',
  'vmm/cpio.c',
  'vmm/devices.c',
  'vmm/doorbell.c',
  'vmm/guest.c',
  'vmm/disks.c',
  'vmm/initramfs.c',
  'vmm/lifecycle.c',
  'vmm/manifest.c',
  'vmm/modules.c',
  'vmm/network.c',
  'vmm/options.c',
  'vmm/options_check.c',
  'vmm/output.c',
  'vmm/pause.c',
  'vmm/pins.c',
  'vmm/profile_token.c',
  'vmm/rewind.c',
  'vmm/sampler.c',
  'vmm/restore.c',
  'vmm/sandbox.c',
  'vmm/seccomp.c',
  'vmm/pump.c',
  'vmm/settings.c',
  'vmm/shares.c',
  'vmm/snapshot.c',
  'vmm/snapshot_file.c',
  'vmm/state.c',
  'vmm/update.c',
  'vmm/vcpu.c',
  'vmm/vcpu_info.c',
)

# The command and the tests link this one, whose inner symbols the tests need.
core = static_library('core', portable_sources, arch_sources[host_machine.cpu_family()],
  vmm_sources, init_program,
  dependencies: dependencies,
  gnu_symbol_visibility: 'hidden',
  pic: true)
libvmm_dep = declare_dependency(link_with: core, dependencies: dependencies,
  include_directories: include_directories('vmm'))

symbol_versions = meson.current_source_dir() / 'vmm/libvmm.map'
libvmm = shared_library('vmm',
  link_whole: core,
  link_args: '-Wl,--version-script=' + symbol_versions,
  link_depends: symbol_versions,
  dependencies: dependencies,
  version: '0.2.0', # of the ABI, which only grows
  install: true)

# Hidden symbols would still clash in a static link. So the archive is one object, with them local.
joined = custom_target(input: core, output: 'joined.o',
  command: [cc.cmd_array(), '-r', '-nostdlib', '-Wl,--whole-archive', '@INPUT@', '-o', '@OUTPUT@'])
closed = custom_target(input: joined, output: 'libvmm.o',
  command: [find_program('objcopy'), '--localize-hidden', '@INPUT@', '@OUTPUT@'])
static_library('vmm', closed, link_language: 'c', install: true)

install_headers('vmm/vmm.h')
import('pkgconfig').generate(name: 'libvmm',
  description: 'Run KVM guests that can profile themselves',
  libraries: ['-L${libdir}', '-lvmm'],
  libraries_private: dependencies)

command_sources = files(
  'tools/vmm/api/api.c',
  'tools/vmm/api/balloon.c',
  'tools/vmm/api/client.c',
  'tools/vmm/api/config_file.c',
  'tools/vmm/api/devices.c',
  'tools/vmm/api/drives.c',
  'tools/vmm/api/entropy.c',
  'tools/vmm/api/http.c',
  'tools/vmm/api/instance.c',
  'tools/vmm/api/interfaces.c',
  'tools/vmm/api/json.c',
  'tools/vmm/api/logger.c',
  'tools/vmm/api/machine.c',
  'tools/vmm/api/metrics.c',
  'tools/vmm/api/mmds.c',
  'tools/vmm/api/options.c',
  'tools/vmm/api/parse.c',
  'tools/vmm/api/profile.c',
  'tools/vmm/api/profiling.c',
  'tools/vmm/api/prometheus.c',
  'tools/vmm/api/reply.c',
  'tools/vmm/api/routes.c',
  'tools/vmm/api/schema.c',
  'tools/vmm/api/server.c',
  'tools/vmm/api/sink.c',
  'tools/vmm/api/snapshots.c',
  'tools/vmm/api/socket.c',
  'tools/vmm/api/stat.c',
  'tools/vmm/api/unsupported.c',
  'tools/vmm/api/vsock.c',
  'tools/vmm/attend.c',
  'tools/vmm/check.c',
  'tools/vmm/console_tail.c',
  'tools/vmm/firecracker.c',
  'tools/vmm/flags.c',
  'tools/vmm/forbidden.c',
  'tools/vmm/help.c',
  'tools/vmm/notify.c',
  'tools/vmm/mmds/service.c',
  'tools/vmm/mmds/store.c',
  'tools/vmm/mmds/tokens.c',
  'tools/vmm/perf_hint.c',
  'tools/vmm/pins.c',
  'tools/vmm/profile/command.c',
  'tools/vmm/profile/destination.c',
  'tools/vmm/profile/guest_kernel.c',
  'tools/vmm/profile/job.c',
  'tools/vmm/profile/profile.c',
  'tools/vmm/profile/profiler.c',
  'tools/vmm/profile/recorder.c',
  'tools/vmm/profile/recording.c',
  'tools/vmm/profile/recording_json.c',
  'tools/vmm/profile/symbol_search.c',
  'tools/vmm/profile/symbols.c',
  'tools/vmm/profile/symtab.c',
  'tools/vmm/profile/symtab_elf.c',
  'tools/vmm/profile/symtab_kallsyms.c',
  'tools/vmm/profile/symtab_text.c',
  'tools/vmm/profile/table.c',
  'tools/vmm/profile/text.c',
  'tools/vmm/profile/timeline.c',
  'tools/vmm/profile/write_folded.c',
  'tools/vmm/profile/write_html.c',
  'tools/vmm/profile/write_pprof.c',
  'tools/vmm/profile/write_summary.c',
  'tools/vmm/report.c',
  'tools/vmm/run.c',
  'tools/vmm/set.c',
  'tools/vmm/settings.c',
  'tools/vmm/signals.c',
  'tools/vmm/stat/counters.c',
  'tools/vmm/stat/events.c',
  'tools/vmm/stat/host.c',
  'tools/vmm/stat/stat.c',
  'tools/vmm/stat/summary.c',
  'tools/vmm/stat/table.c',
  'tools/vmm/snapshot.c',
  'tools/vmm/subcommands.c',
  'tools/vmm/suggest.c',
  'tools/vmm/supervise.c',
  'tools/vmm/terminal.c',
)
profile_page = custom_target(input: 'tools/vmm/profile/page.html', output: 'profile_page.c',
  command: [embed, 'profile_page', '@INPUT@'],
  capture: true)
command_includes = include_directories('tools/vmm', 'vmm')
command_dependencies = [libvmm_dep, dependency('json-c'), dependency('libelf'),
  cc.find_library('http_parser', has_headers: 'http_parser.h')]
# All of the command but main(), which tests and fuzz targets link too
command = static_library('command', command_sources, profile_page,
  include_directories: command_includes,
  dependencies: command_dependencies)
command_dep = declare_dependency(link_with: command, dependencies: command_dependencies,
  include_directories: command_includes)
vmm_command = executable('vmm', 'tools/vmm/main.c', dependencies: command_dep, install: true)

if get_option('static')
  static_dependencies = [cc.find_library('fdt', static: true),
    cc.find_library('http_parser', static: true)]
  foreach name : packages + ['json-c', 'libelf']
    static_dependencies += dependency(name, static: true)
  endforeach
  vmm_static = executable('vmm-static', 'tools/vmm/main.c',
    include_directories: command_includes,
    objects: [command.extract_all_objects(recursive: false),
      core.extract_all_objects(recursive: false)],
    link_args: '-static',
    dependencies: static_dependencies,
    install: true)
endif
subdir('tools/vmm')

if get_option('lab') or get_option('tests')
  subdir('tests')
endif
if get_option('fuzz')
  subdir('tests/fuzz')
endif

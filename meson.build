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

packages = ['libcap-ng', 'liblz4', 'liblzma', 'libseccomp', 'liburing', 'libzstd', 'zlib']
dependencies = [dependency('threads'), cc.find_library('fdt', has_headers: 'libfdt.h')]
foreach name : packages
  dependencies += dependency(name)
endforeach

embed = find_program('tools/embed')

core_sources = []
foreach folder : ['base', 'kvm', 'pin', 'devices', 'arch']
  subdir(folder)
endforeach

# vmm/ can have no meson.build: meson would make a directory in the place of the program build/vmm.
core_sources += files(
  'vmm/api.c',
  'vmm/console.c',
  'vmm/control.c',
  'vmm/counters.c',
  'vmm/device_kinds.c',
  'vmm/devices.c',
  'vmm/exits.c',
  'vmm/guest.c',
  'vmm/hotplug.c',
  'vmm/inputs.c',
  'vmm/lifecycle.c',
  'vmm/long_pause.c',
  'vmm/output.c',
  'vmm/pins.c',
  'vmm/run_state.c',
  'vmm/sample.c',
  'vmm/sample_signal.c',
  'vmm/sample_timer.c',
  'vmm/sampler.c',
  'vmm/shares.c',
  'vmm/timers.c',
  'vmm/update.c',
  'vmm/vcpu.c',
  'vmm/vcpu_info.c',
  'vmm/check/check.c',
  'vmm/check/host.c',
  'vmm/check/kernel.c',
  'vmm/check/profiles.c',
  'vmm/command/builtin_init.c',
  'vmm/command/command.c',
  'vmm/command/cpio.c',
  'vmm/command/exec.c',
  'vmm/command/init/mux.c',
  'vmm/command/initramfs.c',
  'vmm/command/job.c',
  'vmm/command/modules.c',
  'vmm/command/out.c',
  'vmm/command/session.c',
  'vmm/command/stream_copy.c',
  'vmm/command/streams.c',
  'vmm/config/config.c',
  'vmm/config/options.c',
  'vmm/config/options_check.c',
  'vmm/config/profile_token.c',
  'vmm/config/settings.c',
  'vmm/debug/address_space.c',
  'vmm/debug/breakpoints.c',
  'vmm/debug/debugger.c',
  'vmm/debug/dump.c',
  'vmm/debug/inspect.c',
  'vmm/debug/vcpu_debug.c',
  'vmm/debug/vmcoreinfo.c',
  'vmm/sandbox/sandbox.c',
  'vmm/sandbox/seccomp.c',
  'vmm/snapshot/file.c',
  'vmm/snapshot/fingerprint.c',
  'vmm/snapshot/handler.c',
  'vmm/snapshot/history.c',
  'vmm/snapshot/lease.c',
  'vmm/snapshot/restore.c',
  'vmm/snapshot/restore_disks.c',
  'vmm/snapshot/rewind.c',
  'vmm/snapshot/save_disks.c',
  'vmm/snapshot/saved_config.c',
  'vmm/snapshot/snapshot.c',
  'vmm/snapshot/state.c',
  'vmm/snapshot/target.c',
  'vmm/snapshot/userfault.c',
  'vmm/snapshot/writer.c',
)

library_sources = core_sources # those that are not generated

# The guest's first process. It runs before the guest has any libraries.
init = executable('vmm-init',
  'base/error.c',
  'base/loop.c',
  'vmm/command/init/command.c',
  'vmm/command/init/directory.c',
  'vmm/command/init/drivers.c',
  'vmm/command/init/exec.c',
  'vmm/command/init/host.c',
  'vmm/command/init/job.c',
  'vmm/command/init/keeper.c',
  'vmm/command/init/layers.c',
  'vmm/command/init/main.c',
  'vmm/command/init/modules.c',
  'vmm/command/init/mounts.c',
  'vmm/command/init/mux.c',
  'vmm/command/init/network.c',
  'vmm/command/init/out.c',
  'vmm/command/init/output_file.c',
  'vmm/command/init/process.c',
  'vmm/command/init/save.c',
  'vmm/command/init/streams.c',
  'vmm/command/init/sysfs.c',
  'vmm/command/init/work.c',
  c_args: get_option('fuzz') ? ['-fno-sanitize=all'] : [],
  link_args: ['-static', '-s', '-Wl,--gc-sections'],
  pie: false,
  override_options: ['b_sanitize=none', 'b_coverage=false', 'b_pie=false'])

core_sources += custom_target(input: init, output: 'init_program.c',
  command: [embed, 'init_program', '@INPUT@'],
  capture: true)

# The command and the tests link this one, whose inner symbols the tests need.
core = static_library('core', core_sources,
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
  'vmm/cli/attachment.c',
  'vmm/cli/check.c',
  'vmm/cli/console_tail.c',
  'vmm/cli/denied_syscall.c',
  'vmm/cli/dump.c',
  'vmm/cli/event_terms.c',
  'vmm/cli/events.c',
  'vmm/cli/exec.c',
  'vmm/cli/firecracker.c',
  'vmm/cli/flags.c',
  'vmm/cli/help.c',
  'vmm/cli/memory_fault.c',
  'vmm/cli/notify.c',
  'vmm/cli/options.c',
  'vmm/cli/perf_hint.c',
  'vmm/cli/pins.c',
  'vmm/cli/report.c',
  'vmm/cli/run.c',
  'vmm/cli/send.c',
  'vmm/cli/set.c',
  'vmm/cli/settings.c',
  'vmm/cli/signals.c',
  'vmm/cli/snapshot.c',
  'vmm/cli/start_limit.c',
  'vmm/cli/subcommands.c',
  'vmm/cli/suggest.c',
  'vmm/cli/tasks.c',
  'vmm/cli/terminal.c',
  'vmm/cli/watch.c',
  'vmm/cli/watch_command.c',
  'vmm/cli/watch_vm.c',
  'vmm/cli/firecracker/api.c',
  'vmm/cli/firecracker/balloon.c',
  'vmm/cli/firecracker/config_file.c',
  'vmm/cli/firecracker/cpu_config.c',
  'vmm/cli/firecracker/debug.c',
  'vmm/cli/firecracker/devices.c',
  'vmm/cli/firecracker/drives.c',
  'vmm/cli/firecracker/entropy.c',
  'vmm/cli/firecracker/exec.c',
  'vmm/cli/firecracker/held_files.c',
  'vmm/cli/firecracker/hotplug_memory.c',
  'vmm/cli/firecracker/instance.c',
  'vmm/cli/firecracker/interfaces.c',
  'vmm/cli/firecracker/logger.c',
  'vmm/cli/firecracker/machine.c',
  'vmm/cli/firecracker/metrics.c',
  'vmm/cli/firecracker/metrics_figures.c',
  'vmm/cli/firecracker/mmds.c',
  'vmm/cli/firecracker/options.c',
  'vmm/cli/firecracker/pmem.c',
  'vmm/cli/firecracker/profile.c',
  'vmm/cli/firecracker/profiling.c',
  'vmm/cli/firecracker/prometheus.c',
  'vmm/cli/firecracker/reply.c',
  'vmm/cli/firecracker/requests.c',
  'vmm/cli/firecracker/routes.c',
  'vmm/cli/firecracker/serial.c',
  'vmm/cli/firecracker/sink.c',
  'vmm/cli/firecracker/snapshots.c',
  'vmm/cli/firecracker/stat.c',
  'vmm/cli/firecracker/tasks.c',
  'vmm/cli/firecracker/vsock.c',
  'vmm/cli/gdb/memory.c',
  'vmm/cli/gdb/monitor.c',
  'vmm/cli/gdb/packet.c',
  'vmm/cli/gdb/port.c',
  'vmm/cli/gdb/registers.c',
  'vmm/cli/gdb/server.c',
  'vmm/cli/gdb/session.c',
  'vmm/cli/http/client.c',
  'vmm/cli/http/http.c',
  'vmm/cli/http/json.c',
  'vmm/cli/http/parse.c',
  'vmm/cli/http/schema.c',
  'vmm/cli/http/server.c',
  'vmm/cli/mmds/service.c',
  'vmm/cli/mmds/store.c',
  'vmm/cli/mmds/tokens.c',
  'vmm/cli/profile/command.c',
  'vmm/cli/profile/job.c',
  'vmm/cli/profile/profiler.c',
  'vmm/cli/stat/counters.c',
  'vmm/cli/stat/host.c',
  'vmm/cli/stat/stat.c',
  'vmm/cli/stat/summary.c',
  'vmm/cli/stat/table.c',
  'vmm/profiler/analysis.c',
  'vmm/profiler/analysis_events.c',
  'vmm/profiler/analyzer.c',
  'vmm/profiler/analyzer_main.c',
  'vmm/profiler/build_id.c',
  'vmm/profiler/capture.c',
  'vmm/profiler/cfi.c',
  'vmm/profiler/census.c',
  'vmm/profiler/confine.c',
  'vmm/profiler/counted.c',
  'vmm/profiler/counting_ids.c',
  'vmm/profiler/counting_kept.c',
  'vmm/profiler/debian_packages.c',
  'vmm/profiler/debuginfod.c',
  'vmm/profiler/demangle.c',
  'vmm/profiler/destination.c',
  'vmm/profiler/events/counter.c',
  'vmm/profiler/events/handover.c',
  'vmm/profiler/events/ring.c',
  'vmm/profiler/events/source.c',
  'vmm/profiler/events/spe.c',
  'vmm/profiler/feed.c',
  'vmm/profiler/frames.c',
  'vmm/profiler/function_starts.c',
  'vmm/profiler/guess.c',
  'vmm/profiler/guest_files.c',
  'vmm/profiler/jit.c',
  'vmm/profiler/lines.c',
  'vmm/profiler/link.c',
  'vmm/profiler/machine.c',
  'vmm/profiler/memory_view.c',
  'vmm/profiler/object.c',
  'vmm/profiler/opener.c',
  'vmm/profiler/perf_records.c',
  'vmm/profiler/places.c',
  'vmm/profiler/processes.c',
  'vmm/profiler/profile.c',
  'vmm/profiler/recorder.c',
  'vmm/profiler/spe_decoder.c',
  'vmm/profiler/standstill.c',
  'vmm/profiler/stream.c',
  'vmm/profiler/symbols.c',
  'vmm/profiler/symtab.c',
  'vmm/profiler/symtab_elf.c',
  'vmm/profiler/symtab_jit.c',
  'vmm/profiler/symtab_kallsyms.c',
  'vmm/profiler/symtab_text.c',
  'vmm/profiler/table.c',
  'vmm/profiler/take_sample.c',
  'vmm/profiler/threads.c',
  'vmm/profiler/timeline.c',
  'vmm/profiler/unwind_program.c',
  'vmm/profiler/write_folded.c',
  'vmm/profiler/write_html.c',
  'vmm/profiler/write_perf.c',
  'vmm/profiler/write_pprof.c',
  'vmm/profiler/write_summary.c',
  'vmm/profiler/linux/kernel.c',
  'vmm/profiler/linux/mappings.c',
  'vmm/profiler/linux/modules.c',
  'vmm/profiler/linux/orc.c',
  'vmm/profiler/linux/page_cache.c',
  'vmm/profiler/linux/paths.c',
  'vmm/profiler/linux/task.c',
  'vmm/profiler/linux/task_list.c',
  'vmm/profiler/linux/types.c',
  'vmm/profiler/linux/unlisted.c',
  'vmm/profiler/linux/unwind.c',
  'vmm/profiler/linux/view.c',
)
command_sources += custom_target(input: 'vmm/profiler/page.html', output: 'profile_page.c',
  command: [embed, 'profile_page', '@INPUT@'],
  capture: true)

# Debian 12 has no library of llhttp, but its package node-llhttp has the C source.
llhttp_source = '/usr/share/llhttp'
llhttp = cc.find_library('llhttp', static: true, required: false)
if not llhttp.found()
  llhttp = cc.find_library('llhttp', required: not import('fs').is_dir(llhttp_source))
endif
if not llhttp.found()
  llhttp_includes = include_directories('/usr/share/include/llhttp', is_system: true)
  llhttp = declare_dependency(include_directories: llhttp_includes,
    link_with: static_library('llhttp',
      llhttp_source / 'api.c', llhttp_source / 'http.c', llhttp_source / 'llhttp.c',
      c_args: ['-w', '-DLLHTTP_STRICT_MODE=1'],
      include_directories: llhttp_includes))
endif

command_includes = include_directories('.')
libiberty = cc.find_library('iberty', has_headers: 'libiberty/demangle.h') # only ever an archive
command_dependencies = [libvmm_dep, libiberty, llhttp]
foreach name : ['json-c', 'libbpf', 'libdw', 'libelf']
  command_dependencies += dependency(name)
endforeach
# All of the command but main(), which tests and fuzz targets link too
command = static_library('command', command_sources,
  include_directories: command_includes,
  dependencies: command_dependencies)
command_dep = declare_dependency(link_with: command, dependencies: command_dependencies,
  include_directories: command_includes)
command_objects = [command.extract_all_objects(recursive: false),
  core.extract_all_objects(recursive: false)]

# Each shared library would add about 3% to the CPU time of a small VM's start. So the program holds
# those that most runs use, or that the sandbox could not load, and on_demand.c loads the others.
program_dependencies = [libiberty, llhttp, dependency('threads'), dependency('dl')]
foreach name : ['cap-ng', 'fdt', 'json-c', 'seccomp', 'uring', 'z']
  archive = cc.find_library(name, static: true, required: false)
  program_dependencies += archive.found() ? archive : cc.find_library(name)
endforeach
vmm_command = executable('vmm', 'vmm/cli/main.c', 'vmm/cli/on_demand.c',
  include_directories: command_includes,
  objects: command_objects,
  link_args: '-Wl,-z,now', # which is quicker than binding each function at its first call
  dependencies: program_dependencies,
  install: true)

if get_option('static')
  static_dependencies = [cc.find_library('fdt', static: true), libiberty, llhttp]
  # pkg-config would add libbz2, which only the parts of libdw that vmm does not use need.
  static_dependencies += cc.find_library('dw', static: true)
  foreach name : packages + ['json-c', 'libbpf', 'libelf']
    static_dependencies += dependency(name, static: true)
  endforeach
  static_sources = ['vmm/cli/main.c']
  if not cc.links('#include <libelf.h>\nint main(void) { return elf_end(0); }', args: '-static',
      dependencies: dependency('libelf', static: true), name: 'libelf.a by itself')
    static_sources += 'vmm/profiler/elfutils_search.c'
  endif
  vmm_static = executable('vmm-static', static_sources,
    include_directories: command_includes,
    objects: command_objects,
    link_args: '-static',
    dependencies: static_dependencies,
    install: true)
endif

# The man page and the completion, from the tables of options
foreach file : [
  ['vmm.1.in', 'vmm.1', get_option('mandir') / 'man1'],
  ['vmm.bash.in', 'vmm.bash', get_option('datadir') / 'bash-completion/completions'],
]
  custom_target(input: ['vmm/cli/generate.py', 'vmm/cli' / file[0], 'vmm/cli/firecracker.c',
      'vmm/cli/options.c', library_sources],
    output: file[1],
    command: [find_program('python3'), '@INPUT0@', meson.project_version(), '@INPUT1@', '@OUTPUT@',
      '@INPUT@'],
    install: true,
    install_dir: file[2])
endforeach

if get_option('lab') or get_option('tests')
  subdir('tests')
endif
if get_option('fuzz')
  subdir('tests/fuzz')
endif

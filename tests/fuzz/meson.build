# SPDX-License-Identifier: Apache-2.0
# To add a target, write NAME.c and give it a line below. Its first comment is what
# `tools/fuzz --list` shows, and fuzz.h has what it needs. tools/fuzz and tools/test then find it.
#
# A target is linked with all of the library. Its line names what else it needs, if anything:
#   'http': {'sources': ['../../vmm/cli/http/http.c'], 'dependencies': [dependency('json-c')]},
#   'clock': {'wrap': ['clock_now_ns']},    calls from other files go to a WRAPPER()
#
# All of these are optional:
#   seeds/NAME/*          a few small, valid inputs to start from
#   regressions/NAME/*    the reproducer of each finding, named for its fault
#   corpus/NAME.tar.xz    what `tools/fuzz NAME --save` keeps of a long run
#   NAME.dict             tokens, one "quoted string" a line
#   NAME.options          libFuzzer's flags: "[libfuzzer]", then lines such as "max_len = 65536"
#
# It runs in an empty directory of its own, which is also $TMPDIR. Give it a row in docs/fuzzing.md.
guest_sources = ['guest.c', 'guest_clock.c', 'guest_watch.c', 'scratch.c']
guest_wraps = ['clock_now_ns', 'timer_set', 'virtq_pop', 'virtq_push',
  'virtq_reset', 'virtq_start', 'virtq_unpop']
api_target = {
  'sources': ['api.c'],
  'dependencies': [command_dep],
  'wrap': ['access', 'fopen64', 'if_nametoindex', 'open64', 'openat64', 'opendir', 'realpath',
    'rename', 'routes_answer', 'stat64', 'unlink', 'vmm_get_state', 'vmm_start'],
}
linux_target = {'sources': ['../unit/fake_linux.c'], 'dependencies': [command_dep]}
fuzz_targets = {
  'api_config': api_target,
  'api_requests': api_target,
  'core': {},
  'events': {'sources': ['scratch.c'], 'dependencies': [command_dep]},
  'fs': {},
  'gdb': {
    'dependencies': [command_dep],
    'wrap': ['vmm_add_breakpoint', 'vmm_clear_breakpoints', 'vmm_debug_interrupt',
      'vmm_debug_resume', 'vmm_debug_wait', 'vmm_find_kernel', 'vmm_get_option', 'vmm_get_register',
      'vmm_read_memory', 'vmm_remove_breakpoint', 'vmm_send_nmi', 'vmm_set_register',
      'vmm_translate', 'vmm_write_memory'],
  },
  'host_budget': {'sources': ['scratch.c'], 'wrap': ['fcntl64', 'getrandom', 'nanosleep']},
  'kernel': {'sources': ['scratch.c'], 'wrap': ['file_load', 'file_shrink']},
  'linux': linux_target,
  'metadata': {'dependencies': [command_dep]},
  'mux': {},
  'options': {'sources': ['scratch.c']},
  'pci': {'sources': ['scratch.c'], 'wrap': ['clock_gettime', 'event_signal']},
  'profile': {'dependencies': [command_dep]},
  'symbols': linux_target,
  'unwind': {},
  'tasks': {'dependencies': [command_dep]},
  'snapshot': {'sources': ['scratch.c'], 'wrap': ['ioctl']},
  'virtio': {
    'sources': guest_sources + ['virtio_blk.c', 'virtio_console.c', 'virtio_memory.c',
      'virtio_net.c'],
    'wrap': guest_wraps + ['disk_ring_collect', 'disk_ring_create', 'disk_ring_destroy',
      'disk_ring_submit', 'helper_find', 'helper_start', 'helper_wait'],
  },
  'vsock': {'sources': guest_sources, 'wrap': guest_wraps},
  'pin': {
    'sources': ['pin_kernel.c', 'pin_model.c', 'pin_pebs.c', 'pin_spe.c', 'reference_arm64.c',
      'reference_x86.c', 'tables.c'],
    'wrap': ['aligned_alloc', 'calloc', 'dirty_log_cover', 'dirty_log_exempt', 'getpagesize',
      'getrlimit64', 'guest_memory_equals', 'guest_memory_read', 'guest_memory_write',
      'io_uring_queue_exit', 'io_uring_queue_init', 'io_uring_register_buffers_sparse',
      'io_uring_register_buffers_update_tag', 'kvm_ioctl', 'madvise', 'mincore', 'mmap64',
      'munmap', 'pin_pool_enable', 'pread64', 'reallocarray', 'syscall'],
  },
  'walk_arm64': {'sources': ['reference_arm64.c', 'tables.c', 'walk_check.c']},
  'walk_x86': {'sources': ['reference_x86.c', 'tables.c', 'walk_check.c']},
}

foreach name, target : fuzz_targets
  link_args = ['-fsanitize=fuzzer']
  foreach function : target.get('wrap', [])
    link_args += '-Wl,--wrap=' + function
  endforeach
  executable('fuzz-' + name, name + '.c', target.get('sources', []),
    link_args: link_args,
    include_directories: include_directories('../..'),
    dependencies: [libvmm_dep, target.get('dependencies', [])])
endforeach

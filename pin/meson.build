# SPDX-License-Identifier: Apache-2.0
core_sources += files(
  'backend_kvm.c',
  'backend_mlock.c',
  'backend_uring.c',
  'budget.c',
  'host_budget.c',
  'huge.c',
  'kernel_count.c',
  'pool.c',
  'sweep.c',
  'table.c',
  'walk.c',
  'window.c',
)

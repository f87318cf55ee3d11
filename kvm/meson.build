# SPDX-License-Identifier: Apache-2.0
core_sources += files(
  'access.c',
  'dirty_log.c',
  'eventfd.c',
  'kvm.c',
  'stats.c',
)

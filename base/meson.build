# SPDX-License-Identifier: Apache-2.0
core_sources += files(
  'atomic_file.c',
  'claim.c',
  'decompress.c',
  'error.c',
  'file.c',
  'helper.c',
  'iov.c',
  'listener.c',
  'log.c',
  'loop.c',
  'memory.c',
  'memory_image.c',
  'page_set.c',
  'state.c',
  'thread.c',
  'units.c',
)

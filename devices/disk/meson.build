# SPDX-License-Identifier: Apache-2.0
core_sources += files(
  'disk.c',
  'identity.c',
  'image.c',
  'kind.c',
  'partitions.c',
  'ring.c',
  'workers.c',
)

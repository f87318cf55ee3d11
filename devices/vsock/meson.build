# SPDX-License-Identifier: Apache-2.0
core_sources += files(
  'batch.c',
  'connection.c',
  'kind.c',
)

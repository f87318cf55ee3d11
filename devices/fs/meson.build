# SPDX-License-Identifier: Apache-2.0
core_sources += files(
  'filter.c',
  'links.c',
  'nodes.c',
  'server.c',
)

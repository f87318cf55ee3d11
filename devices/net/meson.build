# SPDX-License-Identifier: Apache-2.0
core_sources += files(
  'frames.c',
  'kind.c',
  'link_host.c',
  'loopback_filter.c',
  'passt.c',
  'spec.c',
  'stream.c',
  'tap.c',
  'tcp.c',
)

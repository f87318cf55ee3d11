# SPDX-License-Identifier: Apache-2.0
# Programs that tools/lab puts on the PATH of its host
executable('lab-workload', 'guests/workload.c', link_args: '-static',
  override_options: 'b_sanitize=none')

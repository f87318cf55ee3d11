# SPDX-License-Identifier: Apache-2.0
if host_machine.cpu_family() not in ['aarch64', 'x86_64']
  error('vmm runs on arm64 and x86-64 hosts only')
endif

subdir('arm64')
subdir('common')
subdir('x86')

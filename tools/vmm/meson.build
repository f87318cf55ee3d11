# SPDX-License-Identifier: Apache-2.0
# The man page and the completion, from the table of options
option_table = custom_target(input: '../../vmm/options.c', output: 'options.i', depfile: 'options.d',
  command: [cc.cmd_array(), '-E', '-P', '-D_GNU_SOURCE', '-I', meson.project_source_root(),
    '-MD', '-MF', '@DEPFILE@', '-MQ', '@OUTPUT@', '@INPUT@', '-o', '@OUTPUT@'])

foreach file : [
  ['vmm.1.in', 'vmm.1', get_option('mandir') / 'man1'],
  ['vmm.bash.in', 'vmm.bash', get_option('datadir') / 'bash-completion/completions'],
]
  custom_target(input: ['generate.py', option_table, 'firecracker.c', file[0]], output: file[1],
    command: [find_program('python3'), '@INPUT0@', '@INPUT1@', '@INPUT2@', meson.project_version(),
      '@INPUT3@', '@OUTPUT@'],
    install: true,
    install_dir: file[2])
endforeach

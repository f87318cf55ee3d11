/* SPDX-License-Identifier: Apache-2.0 */
#ifndef VMM_COMMAND_INIT_SYSFS_H
#define VMM_COMMAND_INIT_SYSFS_H

/* Make the SPE device, which must exist, appear where every version of perf looks for it. */
void sysfs_link_spe(void);

#endif

/* SPDX-License-Identifier: Apache-2.0 */
/* Tells a service manager how the VM is doing, by the protocol of sd_notify(3). */
#ifndef VMM_CLI_NOTIFY_H
#define VMM_CLI_NOTIFY_H

/* Without NOTIFY_SOCKET these do nothing. Connect before the sandbox. */
void notify_connect(void);
void notify(const char *message);

#endif

/* SPDX-License-Identifier: Apache-2.0 */
/* Builds the initramfs of the built-in init: the program, its job, and the modules that it needs.
 */
#ifndef VMM_COMMAND_INITRAMFS_H
#define VMM_COMMAND_INITRAMFS_H

#include "base/file.h"
#include "vmm/command/modules.h"
#include "vmm/command/out.h"
#include "vmm/config/options.h"

struct initramfs_request {
	const struct vm_config *config;
	const struct machine *machine; /* with all of its devices */
	const char *release;	       /* the kernel's; empty if it is not known */
	struct module_tree *modules;
	const char *module_tree; /* for JOB_MODULE_TREE, or NULL */
	const struct command_out *out;
	struct job_header header; /* with what concerns the streams and @out */
	char input[PATH_MAX];	  /* the path of stdin, or empty */
};

/* The job takes this process's umask and part of its environment. */
int initramfs_build(struct file_data *initramfs, const struct initramfs_request *request,
		    struct error *err);

#endif

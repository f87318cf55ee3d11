/* SPDX-License-Identifier: Apache-2.0 */
/* What the library and its built-in init say to each other. One build makes both. */
#ifndef VMM_COMMAND_INIT_PROTOCOL_H
#define VMM_COMMAND_INIT_PROTOCOL_H

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <termios.h>

#include "base/util.h"

/* The ports of the virtio console. The first three have the numbers of the streams they carry. */
enum init_port {
	PORT_STDIN,
	PORT_STDOUT,
	PORT_STDERR,
	PORT_TERMINAL, /* what is written to the command's terminal */
	PORT_CONTROL,  /* last, so that all are open once it is */
	NR_PORTS
};

#define NR_STREAMS  3
#define ROOT_TAG    "vmm-root"
#define OUT_TAG	    "vmm-out"
#define RESOLV_CONF "/etc/resolv.conf"
/* Init connects to the host when it has seen this JOB_DRIVER. */
#define CONSOLE_DRIVER "/sys/bus/virtio/drivers/virtio_console"

/* This file in the initramfs is a struct job_header, and then records. */
#define JOB_FILE "job"

struct job_header {
	bool is_terminal[NR_STREAMS];
	bool one_output; /* stdout and stderr are one file, so their order matters */
	bool spe;
	bool new_mount_points; /* some are not in the host's tree */
	mode_t umask;
	struct rlimit open_files;
	struct termios modes;
	struct winsize window;
};

/* A record is one of these bytes and two strings, each with its NUL. The second may be unused. */
enum job_record {
	JOB_ARGUMENT = 1,
	JOB_VARIABLE,  /* NAME=VALUE; of two with one name, the later wins */
	JOB_DIRECTORY, /* where the command runs */
	JOB_MODULE,    /* its file, and its name */
	JOB_DRIVER,    /* a path that exists if the kernel has it, and the error if not */
	JOB_SHARE,     /* a mount point, and the tag; outer ones come first */
	JOB_WRITABLE_SHARE,
	JOB_OUT, /* the mount point of --out */
};

enum message_type {
	/* To the guest */
	MESSAGE_SIGNAL = 1,
	MESSAGE_WINDOW, /* rows << 16 | columns */
	/* From it */
	MESSAGE_STARTED,
	MESSAGE_SIGNALLED,
	MESSAGE_ENDED,	 /* a wait status. The files are synced; output may still be on its way. */
	MESSAGE_UNSAVED, /* before that, if --out is incomplete */
	MESSAGE_WARNING,
	MESSAGE_FAILED,
};

/* On PORT_CONTROL */
struct message {
	uint32_t type;
	uint32_t value;
	char text[1016];
};

static inline bool signal_ends_job(int signal)
{
	return signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM;
}

#endif

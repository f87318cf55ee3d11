/* SPDX-License-Identifier: Apache-2.0 */
/* What the library and its built-in init say to each other. */
#ifndef VMM_COMMAND_INIT_PROTOCOL_H
#define VMM_COMMAND_INIT_PROTOCOL_H

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <termios.h>

#include "base/util.h"

/* One build makes both, but `vmm exec` may be of another. Raise this with each change below. */
#define PROTOCOL_VERSION 1

/* The ports of the virtio console. The first three have the numbers of the streams they carry. */
enum init_port {
	PORT_STDIN,
	PORT_STDOUT,
	PORT_STDERR,
	PORT_TERMINAL, /* what is written to the command's terminal */
	PORT_CONTROL,  /* last, so that all are open once it is */
	NR_PORTS,
	PORT_EXEC = NR_PORTS, /* only with job_header.exec; see mux.h */
};

static inline const char *port_name(int port)
{
	static const char *const names[] = { "stdin",	 "stdout",  "stderr",
					     "terminal", "control", "exec" };

	return names[port];
}

#define NR_STREAMS   3
#define ROOT_TAG     "vmm-root"
#define OUT_TAG	     "vmm-out"
#define OLD_PREFIX   "vmm-old" /* of the directories in --out for the files that runs replace */
#define MODULES_TAG  "vmm-modules"
#define MODULES_HOME "/lib/modules"
#define RESOLV_CONF  "/etc/resolv.conf"
/* Init connects to the host when it has seen this JOB_DRIVER. */
#define CONSOLE_DRIVER "/sys/bus/virtio/drivers/virtio_console"

/*
 * A job is a struct job_header, and then records. COMMAND's is this file in the initramfs. That of
 * a `vmm exec` comes on its PORT_CONTROL, before any message.
 */
#define JOB_FILE "job"

/* Programs behave by what their streams are: perf writes its data to stdout if that is a pipe. */
enum stream_kind {
	STREAM_PIPE,
	STREAM_SOCKET,
	STREAM_TERMINAL,
	STREAM_NULL,
	STREAM_FILE, /* stdin is JOB_INPUT; the port of an output carries struct file_write */
};

/* The data follows. */
struct file_write {
	uint64_t offset; /* from where the host's descriptor was at first */
	uint64_t size;
};

/* What becomes of the files that the command writes under its working directory */
enum work_fate {
	WORK_NO_LAYER, /* the directory is in a share, or is one of the guest's own */
	WORK_DISCARDED,
	WORK_KEPT, /* in OUT_TAG, which without JOB_OUT is made by mounting it */
};

struct job_header {
	uint64_t size; /* with the records */
	enum stream_kind streams[NR_STREAMS];
	bool appends[NR_STREAMS];
	off_t input_offset; /* of a stdin that is a file on the host, even if not here; or -1 */
	bool one_output;    /* stdout and stderr are one file, so their order matters */
	bool spe, exec;
	bool own_root;	       /* ROOT_TAG is the tree of --root */
	bool new_mount_points; /* some are not in the host's tree */
	enum work_fate work;
	struct timespec out_since; /* what has changed in --out since then is of this run */
	uint64_t grace_ns;
	mode_t umask;
	struct rlimit open_files;
	struct termios modes;
	struct winsize window;
};

/* A record is one of these bytes and two strings, each with its NUL. The second may be unused. */
enum job_record {
	JOB_ARGUMENT = 1, /* with none, a shell runs */
	JOB_VARIABLE,	  /* NAME=VALUE; of two with one name, the later wins */
	JOB_DIRECTORY,	  /* where the command runs */
	JOB_MODULE,	  /* its file, and its name */
	JOB_DRIVER,	  /* a path that exists if the kernel has it, and the error if not */
	JOB_SHARE,	  /* a mount point, and the tag; outer ones come first */
	JOB_WRITABLE_SHARE,
	JOB_OUT, /* the mount point of --out, and the name there for the files that are replaced */
	JOB_NEW_OUT,	 /* the name of the directory that the host makes in its place */
	JOB_MODULE_TREE, /* its path in ROOT_TAG; or empty, and then it is MODULES_TAG */
	JOB_INPUT,	 /* the host's path of stdin */
};

enum message_type {
	/* To the guest */
	MESSAGE_SIGNAL = 1,
	MESSAGE_WINDOW, /* rows << 16 | columns */
	MESSAGE_TIME_OUT,
	MESSAGE_SYNC, /* the sync(2) with this number waits until the command's files are saved */
	/* From it */
	MESSAGE_STARTED,
	MESSAGE_SIGNALLED,
	MESSAGE_SYNCED,	 /* up to this number */
	MESSAGE_ENDED,	 /* a wait status. The files are synced; output may still be on its way. */
	MESSAGE_UNSAVED, /* before that, if files are missing from OUT_TAG */
	MESSAGE_KEPT,	 /* the command has written files, which go to OUT_TAG */
	MESSAGE_PROFILE, /* the path there of a profile that the command has recorded */
	MESSAGE_INPUT_OFFSET, /* where the command has left a stdin that is a file */
	MESSAGE_NOTE,
	MESSAGE_WARNING,
	MESSAGE_FAILED,
};

/* On PORT_CONTROL */
struct message {
	uint32_t type;
	uint64_t value;
	char text[1008];
};

/* Both paths are absolute and plain. The root counts as holding only itself. */
static inline bool path_is_within(const char *path, const char *directory)
{
	size_t length = strlen(directory);

	return strncmp(path, directory, length) == 0 && (!path[length] || path[length] == '/');
}

static inline bool signal_ends_job(int signal)
{
	return signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM;
}

#endif

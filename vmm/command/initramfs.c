// SPDX-License-Identifier: Apache-2.0
#include "vmm/command/initramfs.h"

#include <stdio.h>
#include <sys/stat.h>

#include "devices/net/kind.h"
#include "vmm/command/cpio.h"
#include "vmm/command/job.h"
#include "vmm/shares.h"

#define ADMIN_PATH    "/usr/local/sbin:/usr/sbin:/sbin"
#define DEFAULT_PATH  "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define DEFAULT_UMASK 022

/* From tools/embed */
extern const uint8_t init_program[], init_program_end[];

struct builder {
	const struct initramfs_request *request;
	struct init_job job;
	struct cpio cpio;
};

/* clang-format off */
static const struct guest_driver transports[] = {
	[VIRTIO_OVER_PCI] = { "virtio_pci", "VIRTIO_PCI", "--transport pci",
			      "/sys/bus/pci/drivers/virtio-pci" },
	[VIRTIO_OVER_MMIO] = { "virtio_mmio", "VIRTIO_MMIO", "--transport mmio",
			       "/sys/bus/platform/drivers/virtio-mmio" },
};
static const struct guest_driver console = { "virtio_console", "VIRTIO_CONSOLE",
					     "the command's streams", CONSOLE_DRIVER };
static const struct guest_driver overlay = { "overlay", "OVERLAY_FS", "a writable /tmp",
				       "/sys/module/overlay" };
static const struct guest_driver spe = { "arm_spe_pmu", "ARM_SPE_PMU", "--spe",
				   "/sys/bus/platform/drivers/arm_spe_pmu" };
/* clang-format on */

static int add_module(void *opaque, const char *name, const struct file_data *module,
		      struct error *err)
{
	struct builder *builder = opaque;
	char path[32];

	snprintf(path, sizeof(path), "%u.ko", builder->cpio.nr_entries);
	init_job_add(&builder->job, JOB_MODULE, path, name);
	return cpio_add(&builder->cpio, path, S_IFREG | 0600, module->bytes, module->size, err);
}

static void describe_lack(const struct builder *builder, const struct guest_driver *driver,
			  struct error *lack)
{
	const char *directory = builder->request->modules->directory;

	error_format(lack, "the guest needs the driver %s for %s: it is not in the kernel, ",
		     driver->module, driver->purpose);
	if (*directory)
		error_append(lack, "nor in %s", directory);
	else
		error_append(lack, "and there is no /lib/modules/%s", builder->request->release);
	error_append(lack,
		     "\nname the kernel's modules with --modules DIR, or build it with CONFIG_%s",
		     driver->option);
}

/* Only the guest can tell for sure whether a driver is built in, so it checks too. */
static int add_driver(struct builder *builder, const struct guest_driver *driver, struct error *err)
{
	const struct module_sink sink = { add_module, builder };
	int ret = module_tree_collect(builder->request->modules, driver->module, &sink, err);
	struct error lack;

	describe_lack(builder, driver, &lack);
	init_job_add(&builder->job, JOB_DRIVER, driver->path, lack.text);
	if (ret != -ENOPKG)
		return ret;
	/* If the host has no SPE to give, that is the better thing to say, and it is found later.
	 */
	return driver == &spe ? 0 : error_set(err, -ENOENT, "%s", lack.text);
}

static bool has_device(const struct machine *machine, uint32_t id)
{
	for (unsigned int i = 0; i < machine->nr_virtio; i++) {
		if (machine->virtio[i]->id == id)
			return true;
	}
	return false;
}

static int add_drivers(struct builder *builder, struct error *err)
{
	const struct initramfs_request *request = builder->request;
	const struct vm_config *config = request->config;
	int ret = add_driver(builder, &transports[config->machine.transport], err);

	ret = ret ?: add_driver(builder, &console, err);
	for (const struct device_kind *const *kind = device_kinds; ret == 0 && *kind; kind++) {
		if (has_device(request->machine, (*kind)->id))
			ret = add_driver(builder, &(*kind)->driver, err);
	}
	ret = ret ?: add_driver(builder, &overlay, err);
	if (ret == 0 && config->machine.spe)
		ret = add_driver(builder, &spe, err);
	return ret;
}

static void need_mount_point(struct builder *builder, const char *path)
{
	builder->job.header.new_mount_points |= access(path, F_OK) < 0;
}

static int add_mount(struct builder *builder, const struct share *share, struct error *err)
{
	if (!share->guest_path[strspn(share->guest_path, "/.")])
		return error_set(err, -EINVAL,
				 "cannot share a directory as the guest's root\n"
				 "choose a path below /, or use --root DIR");
	need_mount_point(builder, share->guest_path);
	init_job_add(&builder->job, share->writable ? JOB_WRITABLE_SHARE : JOB_SHARE,
		     share->guest_path, share->tag);
	return 0;
}

/* An outer mount would hide an inner one, so shorter paths go first. */
static int add_mounts(struct builder *builder, struct share *shares, size_t count,
		      struct error *err)
{
	int ret = 0;

	for (size_t i = 1; i < count; i++) {
		struct share share = shares[i];
		size_t at = i;

		for (; at && strlen(shares[at - 1].guest_path) > strlen(share.guest_path); at--)
			shares[at] = shares[at - 1];
		shares[at] = share;
	}
	for (size_t i = 0; ret == 0 && i < count; i++)
		ret = add_mount(builder, &shares[i], err);
	return ret;
}

static int add_shares(struct builder *builder, struct error *err)
{
	const struct vm_config *config = builder->request->config;
	const struct share *given;
	const char *out = builder->request->out->mount_point;
	struct share shares[MACHINE_MAX_VIRTIO] = { 0 }; /* each has its device already */
	size_t count = 0;
	int ret = 0;

	for (; ret == 0 && (given = config_device(config, &share_kind, count)); count++)
		ret = share_resolve(&shares[count], given, count, err);
	if (ret == 0 && *out) {
		shares[count] = (struct share){ NULL, strdup(out), true, OUT_TAG };
		ret = shares[count++].guest_path ? 0 : error_no_memory(err);
		init_job_add(&builder->job, JOB_OUT, out, builder->request->out->spare_name);
	}
	ret = ret ?: add_mounts(builder, shares, count, err);
	while (count)
		share_free(&shares[--count]);

	if (!*out && builder->request->out->work == WORK_KEPT)
		init_job_add(&builder->job, JOB_NEW_OUT, builder->request->out->spare_name, NULL);
	if (builder->request->module_tree) {
		init_job_add(&builder->job, JOB_MODULE_TREE, builder->request->module_tree, NULL);
		need_mount_point(builder, MODULES_HOME);
	}
	need_mount_point(builder, "/sys");
	if (config_device(config, &net_kind, 0))
		need_mount_point(builder, RESOLV_CONF);
	return ret;
}

/* COMMAND is root in the guest, and Debian leaves modprobe and its like off a user's PATH. */
static void add_path(struct init_job *job)
{
	const char *path = getenv("PATH") ?: DEFAULT_PATH;
	auto_free char *longer = NULL;

	if (!strstr(path, "/usr/sbin") && asprintf(&longer, "%s:" ADMIN_PATH, path) < 0)
		longer = NULL;
	init_job_set_variable(job, "PATH", longer ?: path);
}

/* The rest may hold secrets, or name sockets and devices that the guest cannot reach. */
static void add_host_environment(struct init_job *job)
{
	static const char *const kept[] = {
		"LANG", "LANGUAGE", "LD_LIBRARY_PATH", "LOGNAME", "PAGER", "SHELL", "USER",
	};
	const char *home = getenv("HOME");

	add_path(job);
	/* It gets a writable layer, which / must not, and perf keeps its cache there. */
	if (!home || home[0] != '/' || !home[1] || access(home, X_OK) < 0)
		home = "/tmp";
	init_job_set_variable(job, "HOME", home);
	for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
		init_job_pass_variable(job, kept[i]);
	for (char **variable = environ; variable && *variable; variable++) {
		if (strncmp(*variable, "LC_", strlen("LC_")) == 0)
			init_job_add(job, JOB_VARIABLE, *variable, NULL);
	}
}

/* The host's paths, user and locales mean nothing in the tree of --root. */
static void add_environment(struct init_job *job, const struct vm_config *config)
{
	if (config->root) {
		init_job_set_variable(job, "PATH", DEFAULT_PATH);
		init_job_set_variable(job, "HOME", "/root");
	} else {
		add_host_environment(job);
	}
	init_job_pass_terminal(job);
	init_job_pass_variable(job, "TZ");
	for (size_t i = 0; i < config->env.count; i++)
		init_job_pass_variable(job, config->env.items[i]);
}

/* umask() cannot read it without changing it for every thread. */
static mode_t read_umask(void)
{
	FILE *status = fopen("/proc/self/status", "re");
	mode_t mask = DEFAULT_UMASK;
	char line[128];

	while (status && fgets(line, sizeof(line), status)) {
		if (strncmp(line, "Umask:", strlen("Umask:")) == 0)
			mask = (mode_t)strtoul(line + strlen("Umask:"), NULL, 8);
	}
	if (status)
		fclose(status);
	return mask;
}

static void add_command(struct init_job *job, const struct initramfs_request *request)
{
	const struct vm_config *config = request->config;
	const char *directory = request->out->working_directory;

	if (*request->input)
		init_job_add(job, JOB_INPUT, request->input, NULL);
	init_job_add(job, JOB_DIRECTORY, directory, NULL);
	init_job_set_variable(job, "PWD", directory);
	add_environment(job, config);
	for (size_t i = 0; i < config->command.count; i++)
		init_job_add(job, JOB_ARGUMENT, config->command.items[i], NULL);
	job->header.umask = read_umask();
	job->header.grace_ns = config->grace_ns;
	job->header.spe = config->machine.spe;
	job->header.own_root = config->root;
}

static int add_job(struct builder *builder, struct error *err)
{
	struct init_job *job = &builder->job;
	int ret = init_job_begin(job, err);

	if (ret < 0)
		return ret;
	ret = add_drivers(builder, err) ?: add_shares(builder, err);
	add_command(job, builder->request);
	if (init_job_finish(job, err) < 0)
		ret = -ENOMEM;
	if (ret == 0)
		ret = cpio_add(&builder->cpio, JOB_FILE, S_IFREG | 0600, job->bytes, job->size,
			       err);
	free(job->bytes);
	return ret;
}

int initramfs_build(struct file_data *initramfs, const struct initramfs_request *request,
		    struct error *err)
{
	struct builder builder = { request, { request->header } };
	struct cpio *cpio = &builder.cpio;
	int ret = cpio_add(cpio, "dev", S_IFDIR | 0755, NULL, 0, err);

	ret = ret ?: cpio_add_character_device(cpio, "dev/console", 5, 1, err);
	ret = ret   ?:
		      cpio_add(cpio, "init", S_IFREG | 0700, init_program,
			       (uintptr_t)init_program_end - (uintptr_t)init_program, err);
	ret = ret ?: add_job(&builder, err);
	ret = ret ?: cpio_finish(cpio, err);
	if (ret < 0)
		file_unload(&cpio->file);
	else
		*initramfs = cpio->file;
	return ret;
}

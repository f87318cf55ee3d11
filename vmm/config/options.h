/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A VM's configuration, and the options that fill it. An option is a row of the table in options.c,
 * or belongs to the descriptor of a kind of device.
 */
#ifndef VMM_CONFIG_OPTIONS_H
#define VMM_CONFIG_OPTIONS_H

#include <limits.h>

#include "arch/arch.h"
#include "devices/virtio/kind.h"

#define CONFIG_MAX_KEYS 96

enum builtin_init {
	BUILTIN_INIT_OFF,
	BUILTIN_INIT_ON,
	BUILTIN_INIT_AUTO,
};

struct vm_config {
	struct machine_config machine;
	struct device_spec *devices;
	enum builtin_init builtin_init;
	struct string_list command, env;
	char *modules, *out, *root;
	bool discard, exec;
	char *restore, *restore_memory, *restore_handler;
	char *console;
	bool console_drops;
	struct rate console_limit;
	char *stats;
	char *vcpu_name;
	uint64_t allowed_profiles; /* see profile_token.h */
	bool allow_changed_disks;
	bool sandbox, sandbox_files;
	bool sampled; /* it has a callback for samples */
	char *user;
	uint64_t grace_ns;
	uint64_t timeout_ns; /* 0 for none */

	bool given[CONFIG_MAX_KEYS]; /* by the rows of config_keys */
};

/* options.c: they describe a struct vm_config. */
extern const struct key config_keys[];
/* device_kinds.c: the list ends with NULL. */
extern const struct device_kind *const device_kinds[];

/* config.c */

struct option {
	const char *name, *argument, *fallback, *topic, *help;
	const struct device_kind *kind; /* NULL for a row of config_keys */
	const struct key *key;		/* NULL if it adds a device, or switches one on */
};

/* False past the last one. */
bool option_at(size_t index, struct option *option);
/* -ENOENT if there is none of that name. */
int option_find(const char *name, struct option *option, struct error *err);
/* Check that @value, which may be NULL, is there if @option needs one. */
int option_check_value(const struct option *option, const char *value, struct error *err);
/* The kind that is called by the @length bytes at @name, or NULL. */
const struct device_kind *device_kind_find(const char *name, size_t length);
/* The kind and the index in @length bytes such as "disk1", or NULL. "rng" is "rng0". */
const struct device_kind *device_name_parse(const char *name, size_t length, size_t *index);

/* Fill @config with the defaults. It allocates nothing. */
void config_init(struct vm_config *config);
/* Fill @copy, which you free even after a failure. */
int config_copy(struct vm_config *copy, const struct vm_config *config, struct error *err);
/* Free what @config owns, and leave it empty. */
void config_free(struct vm_config *config);

/* When one of the next three fails, @config is as it was. */
int config_set(struct vm_config *config, const char *name, const char *value, struct error *err);
/* See vmm_add_device(). */
int config_add_device(struct vm_config *config, const char *kind, const char *const *settings,
		      struct error *err);
/* Copy @argv, which ends with NULL. */
int config_set_command(struct vm_config *config, const char *const *argv, struct error *err);
/* Give @config @spec, in the place of the one that it has if the kind does not repeat. */
void config_adopt_device(struct vm_config *config, struct device_spec *spec);

/* See vmm_get_option(). */
int config_get(const struct vm_config *config, const char *name, uint64_t *value,
	       struct error *err);
/* Whether the row of config_keys that is called @name has been set. */
bool config_has(const struct vm_config *config, const char *name);
/* The values of the device at @index among those of @kind, or NULL. */
void *config_device(const struct vm_config *config, const struct device_kind *kind, size_t index);
size_t config_count_devices(const struct vm_config *config, const struct device_kind *kind);
/* What has been said of a @kind that does not repeat, even if the guest does not get one. */
struct device_spec *config_find_spec(const struct vm_config *config,
				     const struct device_kind *kind);

/* A file, directory or socket that an option names. */
struct config_file {
	const char *path;
	const char *option;		/* without its dashes */
	const struct device_kind *kind; /* NULL unless it is a device's */
	unsigned int flags; /* KEY_READS, KEY_WRITES or both; KEY_IS_DIRECTORY or KEY_IS_SOCKET */
};

typedef int config_file_fn(void *opaque, const struct config_file *file, struct error *err);

/* Call @visit for each, until it returns other than 0. Returns that. */
int config_for_each_file(const struct vm_config *config, config_file_fn *visit, void *opaque,
			 struct error *err);

/* options_check.c */

/* The path of the vsock's socket, or NULL. */
const char *config_vsock_path(const struct vm_config *config);
/* The real path of the directory that it is in. False if there is none. */
bool config_vsock_directory(const struct vm_config *config, char directory[PATH_MAX]);
/* Check that a device fits the machine of @config. */
int config_check_device(const struct vm_config *config, const struct device_spec *spec,
			struct error *err);
/* Turn on what other options imply, and check that they fit together. It allocates nothing. */
int config_imply(struct vm_config *config, struct error *err);
/* The same, for a VM that is about to start, and so needs a guest. */
int config_finish(struct vm_config *config, struct error *err);

#endif

/* SPDX-License-Identifier: Apache-2.0 */
/* The one table of options, which drives the library and, through it, the command. */
#ifndef VMM_CONFIG_OPTIONS_H
#define VMM_CONFIG_OPTIONS_H

#include <limits.h>

#include "arch/arch.h"
#include "devices/virtio/balloon.h"

/* The values of an option that may be repeated. */
struct string_list {
	char **items;
	size_t count;
};

enum builtin_init {
	BUILTIN_INIT_OFF,
	BUILTIN_INIT_ON,
	BUILTIN_INIT_AUTO,
};

struct vm_config {
	struct machine_config machine;
	bool backing_chosen, transport_chosen;
	struct string_list disks, nets, shares;
	char *vsock;
	uint32_t vsock_cid;
	bool rng;
	struct limits rng_limits;
	bool balloon;
	uint64_t balloon_size;
	struct balloon_options balloon_options;
	enum builtin_init builtin_init;
	struct string_list command, env;
	char *modules, *out;
	char *restore, *restore_memory;
	char *console;
	char *stats;
	char *profile, *profile_frequency; /* the caller acts on these three */
	struct string_list symbols;
	char *api_sock;		   /* the caller serves it */
	uint64_t allowed_profiles; /* see profile_token.h */
	bool allow_changed_disks;
	bool sandbox;
	bool sampled; /* it has a callback for samples */
	char *user;
	uint64_t grace_ns;
	uint64_t timeout_ns; /* 0 for none */
};

struct option_info {
	const char *name;
	const char *argument; /* NULL for a switch; "[=WORD]" if the value may be left out */
	const char *fallback; /* the default, or NULL */
	const char *help;
};

/* NULL past the last one. */
const struct option_info *option_at(size_t index);

/* Fill @config with the defaults. It allocates nothing. */
void config_init(struct vm_config *config);
void config_free(struct vm_config *config);
/* On failure @config is as it was. */
int config_set(struct vm_config *config, const char *name, const char *value, struct error *err);
/* See vmm_get_option(). */
int config_get(const struct vm_config *config, const char *name, uint64_t *value,
	       struct error *err);
/* Copy @argv, which ends with NULL. On failure @config is as it was. */
int config_set_command(struct vm_config *config, const char *const *argv, struct error *err);
/* The real path of the directory that config->vsock is in. False if there is none. */
bool config_vsock_directory(const struct vm_config *config, char directory[PATH_MAX]);
int config_check_balloon(const struct vm_config *config, struct error *err);
/* Turn on what other options imply, and check that they fit together. */
int config_imply(struct vm_config *config, struct error *err);
/* The same, for a VM that is about to start, and so needs a guest. */
int config_finish(struct vm_config *config, struct error *err);

#endif

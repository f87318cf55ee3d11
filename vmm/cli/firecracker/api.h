/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The HTTP API, as a file of routes sees it. All of it runs on the main thread, which the guest
 * never waits for.
 *
 * Before the boot, a route only checks its body and keeps it in api->config. At the boot, each
 * group turns its part of that into options of a fresh VM, so a boot that fails leaves no trace.
 * A configuration file is a series of such requests.
 *
 * To add routes: define a struct route_group in a file, list it in routes.c, and describe it in
 * docs/openapi.yaml.
 */
#ifndef VMM_CLI_FIRECRACKER_API_H
#define VMM_CLI_FIRECRACKER_API_H

#include <stdio.h>

#include "base/claim.h"
#include "vmm/cli/http/json.h"
#include "vmm/cli/http/schema.h"
#include "vmm/cli/run.h"

/* The release of Firecracker whose API this is */
#define FIRECRACKER_VERSION "1.17.0"

struct http_message;
struct request;

/* The files of JSON that the command reads */
enum config_kind {
	CONFIG_MACHINE,	 /* Firecracker's members, and "options" */
	CONFIG_OPTIONS,	 /* only what "options" would hold */
	CONFIG_METADATA, /* the body of PUT /mmds */
	CONFIG_CPU,	 /* the body of PUT /cpu-config */
	NR_CONFIG_KINDS
};

struct api {
	struct run *run; /* run->vm is replaced at each attempt to boot */
	const char *id;
	size_t max_body, max_metadata;
	bool is_restoring; /* the fresh VM gets its machine from a snapshot */
	bool has_pci, has_greeted;
	int (*add_devices)(struct request *request); /* to each fresh VM; may be NULL */
	uint64_t startup_us, startup_cpu_us;
	struct metrics *metrics;
	json_object *tallies; /* the metrics that count requests, by group */
	struct held_file *held_files;
	struct mmds *mmds;
	struct task_readers *task_readers;
	json_object *config; /* shaped like a configuration file */
	struct claim *file_claims[NR_CONFIG_KINDS];
	struct server *server; /* NULL without a socket */
};

struct reply {
	int status;
	const char *type;
	char *body; /* from malloc() */
	size_t size;
	bool is_deprecated; /* the request had a field that Firecracker means to drop */
	bool has_descriptor;
	int descriptor; /* the server sends it with the first byte, and closes it */
	/* Optional. Once the reply has gone, this gets the connection, which is HTTP no longer. */
	void (*take_over)(struct api *api, int fd);
};

struct request {
	struct api *api;
	struct vmm *vm;
	const struct route *route;
	const char *id;	   /* what stood for the {name} in the route's path */
	json_object *body; /* it fits the route's fields; json_object_get() keeps it */
	struct reply reply;
	FILE *stream;
	struct fault fault;
	int refusal_status; /* if it is not 400 */
};

enum route_time {
	ANY_TIME,
	BEFORE_BOOT,
	AFTER_BOOT,
};

struct route {
	const char *method;
	const char *path; /* the last part may be a {name} */
	enum route_time time;
	/* Returns 0, which is a 204 unless it has made a reply, or REFUSED, which is a 400. */
	int (*handle)(struct request *request);
	const struct field *fields; /* of the body; NULL if it takes none */
	/* The member of a configuration file that stands for it; a list, if the path has a {name}
	 */
	const char *key;
	bool may_lack_body; /* which then stands for {} */
};

struct route_group {
	const struct route *routes; /* until one has no method */
	/* The rest may be NULL. This sets the options of request->vm, which is about to boot. */
	int (*configure)(struct request *request);
	/* At the end, when there is no VM any more */
	void (*close)(struct api *api);
	/* Put what is now so into @config, a shallow copy of api->config, for GET /vm/config. */
	void (*describe)(const struct request *request, json_object *config);
	bool is_in_snapshots; /* so a VM that is restored is not configured by it */
};

/* routes.c: in the order in which a file's members are read and the VM is configured. */
const struct route_group *route_group_at(size_t index);
const struct route *route_at(size_t index);
/* Check the time and the body for request->route, and call it. */
int routes_call(struct request *request);
/* PUT @body to @path, which has no {name}. */
int routes_submit(struct api *api, const char *path, json_object *body, struct fault *fault);
void routes_answer(struct api *api, const struct http_message *http, struct reply *reply);

/* reply.c: these are for a route to return. */
#define refuse(request, ...)		  fault_set(&(request)->fault, NULL, __VA_ARGS__)
#define refuse_field(request, field, ...) fault_set(&(request)->fault, field, __VA_ARGS__)
/* 0, or a refusal with vmm_error() if @result, of a library call, is negative. */
int refuse_if_failed(struct request *request, int result);
/* Takes over @value. */
int reply_json(struct request *request, json_object *value);
/* Takes over @data, which is from malloc(). It can be of any size. */
int reply_data(struct request *request, const char *type, void *data, size_t size);
/* A stream for the body, which is closed for the route. NULL, and a fault, with no memory. */
FILE *reply_stream(struct request *request, const char *type);
/* Complete request->reply, given what the route returned. */
void reply_finish(struct request *request, int result);
void reply_fault(struct reply *reply, int status, const char *message);

/* api.c: these four return 0, or report and return an exit status. */
int api_create(struct run *run);
int api_listen(struct api *api, const char *path);
/* Make run->vm from a configuration file that has been loaded. */
int api_prepare_boot(struct api *api);
/* Serve requests until one has started the VM. */
int api_await_boot(struct api *api);

/* The VM has started, or is about to be destroyed. Harmless on NULL, as is the next. */
void api_note_state(struct api *api);
void api_greet(struct api *api); /* in the log, once */
void api_destroy(struct api *api);

bool api_has_booted(const struct api *api);
/* A route: keep the body in api->config, under the route's key. */
int api_keep(struct request *request);
/* Keep another reference to @value there, under @key. */
int api_store(struct request *request, const char *key, json_object *value);
/* Make request->vm a fresh VM with api->config and the command line, ready for vmm_start(). */
int api_configure(struct request *request);
/* Before the boot, only set those options, so that the VM can be asked about them. */
int api_refresh(struct request *request);
int api_require_kernel(struct request *request);

/* options.c: set an option of request->vm. A refusal names @field, unless that is NULL. */
int api_set_option(struct request *request, const char *field, const char *option,
		   const char *value);
/* The same, with the value of @object's member @field, if it has that. */
int api_pass_field(struct request *request, const json_object *object, const char *field,
		   const char *option);
/* The same for the body's, and remember it in the place of what the command line gave. */
int api_change_setting(struct request *request, const char *field, const char *option);
/* These give 0 for what the VM does not have. */
uint64_t api_option(const struct request *request, const char *name);
uint64_t api_counter(const struct api *api, const char *name);
/* Refuse the path in the body's member @field, if it has that, unless a boot could open it. */
int api_check_file(struct request *request, const char *field, bool writable);

/* machine.c: @machine is a body of /machine-config, or NULL. */
bool machine_wants_huge_pages(const json_object *machine);

/*
 * held_files.c: a client may remove a file between the request that names it and the boot. This
 * keeps a regular file open until then, if it can.
 */
void held_files_add(struct api *api, const char *path, bool writable);
/* A descriptor of the file that was at @path, if nothing is there any more. Otherwise -1. */
int held_files_find(const struct api *api, const char *path);
void held_files_close(struct api *api);

/* requests.c: count a request that was answered in @ns, and see whether it is deprecated. */
void requests_note(struct request *request, uint64_t ns);
/* Every group of those counts, as they are now. */
void requests_describe(const struct api *api, json_object *totals, json_object *levels);

/* metrics.c: write a line now, if there is a file. False if it had no room. */
bool metrics_flush(struct api *api);
/* The device @id in the configuration's @list has gone, and another may get its name. */
void metrics_forget(struct api *api, const char *list, const char *id);

#endif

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
#ifndef TOOLS_VMM_API_API_H
#define TOOLS_VMM_API_API_H

#include <stdio.h>

#include "api/json.h"
#include "api/schema.h"
#include "cli.h"

struct http_reader;

struct api {
	struct run *run; /* run->vm is replaced at each attempt to boot */
	const char *id;
	size_t max_body;
	json_object *config; /* shaped like a configuration file */
	int epoll_fd;
	struct server *server; /* NULL without a socket */
};

struct reply {
	int status;
	const char *type;
	char *body; /* from malloc() */
	size_t size;
};

struct request {
	struct api *api;
	struct vmm *vm;
	const struct route *route;
	const char *id;	   /* what stood for the {name} in the route's path */
	const char *query; /* what followed the "?", or NULL */
	json_object *body; /* it fits the route's fields; json_object_get() keeps it */
	struct reply reply;
	FILE *stream;
	struct fault fault;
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
	bool takes_query;
};

struct route_group {
	const struct route *routes; /* until one has no method */
	/* The rest may be NULL. This sets the options of request->vm, which is about to boot. */
	int (*configure)(struct request *request);
	/* At the end, when there is no VM any more */
	void (*close)(struct api *api);
};

/* routes.c: in the order in which a file's members are read and the VM is configured. */
const struct route_group *route_group_at(size_t index);
const struct route *route_at(size_t index);
/* Check the time and the body for request->route, and call it. */
int routes_call(struct request *request);
void routes_answer(struct api *api, const struct http_reader *http, struct reply *reply);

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

/* api.c */
bool api_has_booted(const struct api *api);
/* A route: keep the body in api->config, under the route's key. */
int api_keep(struct request *request);
/* Make request->vm a fresh VM with api->config and the command line, ready for vmm_start(). */
int api_configure(struct request *request);

/* A descriptor that the main thread serves along with the API. */
struct watch {
	int fd;
	void (*ready)(void *opaque);
	void *opaque;
};

/* Call it whenever it is readable. False, with errno, on failure. */
bool api_watch(struct api *api, struct watch *watch);
/* Wait for these epoll events instead. */
void api_watch_for(struct api *api, struct watch *watch, uint32_t events);
/* And close the descriptor, unless it is -1. */
void api_unwatch(struct api *api, struct watch *watch);

#endif

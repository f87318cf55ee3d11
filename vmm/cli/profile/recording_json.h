/* SPDX-License-Identifier: Apache-2.0 */
/* A recording as the API sends it. */
#ifndef VMM_CLI_PROFILE_RECORDING_JSON_H
#define VMM_CLI_PROFILE_RECORDING_JSON_H

#include "vmm/cli/http/json.h"
#include "vmm/profiler/recording.h"

json_object *recording_to_json(const struct recording *recording);
/* Add the samples of @json, and take the rest from it. False if it is not a recording. */
bool recording_add_json(struct recording *recording, json_object *json);

#endif

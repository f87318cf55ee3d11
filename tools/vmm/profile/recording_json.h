/* SPDX-License-Identifier: Apache-2.0 */
/* A recording as the API sends it, and as the page holds its timeline. */
#ifndef TOOLS_VMM_PROFILE_RECORDING_JSON_H
#define TOOLS_VMM_PROFILE_RECORDING_JSON_H

#include "api/json.h"
#include "profile/recording.h"

json_object *timeline_to_json(const struct timeline *timeline);
json_object *recording_to_json(const struct recording *recording);
/* Add the samples of @json, and take the rest from it. False if it is not a recording. */
bool recording_add_json(struct recording *recording, json_object *json);

#endif

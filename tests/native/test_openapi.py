# SPDX-License-Identifier: Apache-2.0
"""docs/openapi.yaml and the command's table of routes say the same."""

import json
import os
import subprocess
import unittest
from pathlib import Path

import yaml

SPEC = yaml.safe_load((Path(__file__).resolve().parents[2] / "docs/openapi.yaml").read_text())


def resolve(schema):
    if "$ref" in schema:
        schema = SPEC["components"]["schemas"][schema["$ref"].split("/")[-1]]
    return {key: value for part in [*map(resolve, schema.get("allOf", [])), schema]
            for key, value in part.items()}


def field_of(schema):
    if schema.get("type") == "object":
        return fields_of(schema)
    field = {key: schema[key] for key in ("type", "maximum") if key in schema}
    if schema.get("type") == "integer":
        field["minimum"] = schema.get("minimum", 0)
    if "enum" in schema:
        field["enum"] = "|".join(schema["enum"])
    return field


def fields_of(schema):
    return {name: {**field_of(resolve(member)), "is required": name in schema.get("required", [])}
            for name, member in schema.get("properties", {}).items()}


def documented():
    for path, methods in SPEC["paths"].items():
        for method, operation in methods.items():
            if method != "parameters":
                body = operation.get("requestBody", {}).get("content", {}).get("application/json")
                yield f"{method.upper()} {path}", {
                    "time": operation.get("x-time"), "key": operation.get("x-config-key"),
                    "fields": fields_of(resolve(body["schema"])) if body else {}}


class OpenApi(unittest.TestCase):
    maxDiff = None

    def test_routes_times_keys_and_fields_agree(self):
        table = json.loads(subprocess.check_output(os.environ["VMM_BUILD"] + "/tests/list-routes"))
        file = dict(documented())
        self.assertEqual(set(table), set(file))
        self.assertEqual(table["PUT /drives/{drive_id}"]["fields"]["rate_limiter"]["ops"]["size"],
                         {"type": "integer", "minimum": 0, "is required": True})
        for name, route in table.items():
            with self.subTest(name):
                self.assertEqual(route, file[name])

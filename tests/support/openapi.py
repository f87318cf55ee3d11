# SPDX-License-Identifier: Apache-2.0
"""Checks the API's replies against docs/openapi.yaml, with jsonschema."""

import functools
import json
import re
from pathlib import Path
from typing import Any

import jsonschema
import yaml

FILE = Path(__file__).resolve().parents[2] / "docs/openapi.yaml"


@functools.cache
def spec() -> Any:
    return yaml.load(FILE.read_text(), yaml.CSafeLoader)


def resolve(node: Any) -> Any:
    while "$ref" in node:
        node = functools.reduce(dict.__getitem__, node["$ref"].split("/")[1:], spec())
    return node


def to_json_schema(schema: Any, closed: bool) -> Any:
    """OpenAPI 3.0 is draft 4 and "nullable". A closed object has only the members that it lists."""
    schema = dict(resolve(schema))
    if schema.pop("nullable", False):
        schema["type"] = [schema["type"], "null"]
    if "properties" in schema:
        schema["properties"] = {name: to_json_schema(member, closed)
                                for name, member in schema["properties"].items()}
        schema.setdefault("additionalProperties", not closed)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = to_json_schema(schema[key], closed)
    for key in ("oneOf", "anyOf", "allOf"):
        if key in schema:
            schema[key] = [to_json_schema(part, closed and key != "allOf") for part in schema[key]]
    return schema


def find_route(method: str, path: str) -> str | None:
    """The path as the file spells it, if it has that operation."""
    for template, methods in spec()["paths"].items():
        if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path) and method.lower() in methods:
            return str(template)
    return None


def check_reply(method: str, path: str, status: int, media: str, data: bytes,
                closed: bool = False) -> None:
    """Unless it is closed, a route may have a refusal and members that the file leaves out."""
    route = find_route(method, path)
    responses = spec()["paths"][route][method.lower()]["responses"] if route else {}
    response = responses.get(str(status))
    if not response and not route and status < 400:
        return  # The server takes other spellings of a path too.
    if not response:
        assert status >= 400 and not (closed and route), f"{method} {path} has no reply {status}"
        response = spec()["components"]["responses"]["Refused"]
    content = resolve(response).get("content")
    if not content:
        assert not data, f"{method} {path}: {status} has no body"
        return
    media = media.split(";")[0]
    assert media in content, f"{method} {path}: {status} is not of the type {media}"
    if media == "application/json":
        schema = to_json_schema(content[media].get("schema", {}), closed)
        jsonschema.Draft4Validator.check_schema(schema)
        jsonschema.Draft4Validator(schema).validate(json.loads(data))

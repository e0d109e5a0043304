"""The speedscope export against a JSON Schema of the format.

The schema is this project's statement of the sampled kind of profile in
https://www.speedscope.app/file-format-schema.json, and not that file. It is stricter: it takes no
unknown key, no fraction for an index and no negative weight, which fails speedscope's import.
"""

import json

import pytest

from fastlsprof._output import encode
from support.recordings_for_files import two_threads
from support.sampled_recordings import sampled
from support.scope_recordings import marked
from support.third_party import need


def object_of(required, **optional):
    return {
        "type": "object",
        "properties": required | optional,
        "required": list(required),
        "additionalProperties": False,
    }


def array_of(items):
    return {"type": "array", "items": items}


TEXT = {"type": "string"}
INDEX, AMOUNT = {"type": "integer", "minimum": 0}, {"type": "number", "minimum": 0}
UNITS = ["none", "nanoseconds", "microseconds", "milliseconds", "seconds", "bytes"]
FRAME = object_of({"name": TEXT}, file=TEXT, line=INDEX, col=INDEX)
PROFILE = object_of(
    {
        "type": {"const": "sampled"},
        "name": TEXT,
        "unit": {"enum": UNITS},
        "startValue": AMOUNT,
        "endValue": AMOUNT,
        "samples": array_of(array_of(INDEX)),
        "weights": array_of(AMOUNT),
    }
)
SCHEMA = object_of(
    {
        "$schema": {"const": "https://www.speedscope.app/file-format-schema.json"},
        "shared": object_of({"frames": array_of(FRAME)}),
        "profiles": array_of(PROFILE),
    },
    name=TEXT,
    exporter=TEXT,
    activeProfileIndex=INDEX,
)


def exported(recording):
    return json.loads(encode(recording._data, "speedscope"))


def faults(document):
    validator = need("jsonschema").Draft7Validator
    validator.check_schema(SCHEMA)
    return [error.validator for error in validator(SCHEMA).iter_errors(document)]


@pytest.mark.parametrize("make", [two_threads, sampled, marked, lambda: sampled().lines])
def test_the_export_is_valid(make):
    document = exported(make())
    assert document["profiles"][0]["samples"]
    assert faults(document) == []


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (lambda document: document.pop("$schema"), "required"),
        (lambda document: document["shared"]["frames"][0].update(line="3"), "type"),
        (lambda document: document["profiles"][0].update(unit="ticks"), "enum"),
        (lambda document: document["profiles"][0]["weights"].append(-1), "minimum"),
    ],
)
def test_the_check_can_fail(damage, fault):
    document = exported(two_threads())
    damage(document)
    assert faults(document) == [fault]

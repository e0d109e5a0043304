"""Time by layer (who is working) and by phase (on what)."""

from .accounting import BadNesting, Bucket, Layers, account
from .schema import Schema, SchemaLike, default_schema, resolve_schema

__all__ = [
    "BadNesting",
    "Bucket",
    "Layers",
    "Schema",
    "SchemaLike",
    "account",
    "default_schema",
    "resolve_schema",
]

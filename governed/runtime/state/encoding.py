"""Stored JSON. It must keep whatever a model sent, even a call that the guard will refuse as no JSON at all."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import msgspec
from pydantic_core import to_jsonable_python

VERSION = 1  # of every stored form


def encode(value: object) -> bytes:
    """One line."""
    try:
        return _ENCODER.encode(value)
    except (TypeError, ValueError, RecursionError):  # a lone surrogate, or a key that isn't text
        return json.dumps(value, default=_plain, skipkeys=True).encode()


def _plain(value: object) -> Any:
    if isinstance(value, msgspec.Struct):
        config = value.__struct_config__
        tag = {config.tag_field: config.tag} if config.tag_field else {}
        return msgspec.structs.astuple(value) if config.array_like else tag | msgspec.structs.asdict(value)
    if isinstance(value, Mapping):
        return dict(value)
    return to_jsonable_python(value, fallback=str, bytes_mode="base64")


_ENCODER = msgspec.json.Encoder(enc_hook=_plain)

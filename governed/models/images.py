"""`Image`: a picture in an agent's input."""

from __future__ import annotations

import base64
import os
import re
from dataclasses import dataclass, field
from typing import Any

from governed import limits
from governed.errors import InputError

_KINDS = {"png": rb"\x89PNG\r\n\x1a\n", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8[79]a", "webp": rb"(?s)RIFF.{4}WEBP"}


@dataclass(frozen=True, slots=True)
class Image:
    """The bytes of a PNG, JPEG, GIF or WebP file. There is no URL form: the provider would fetch it, unchecked."""

    data: bytes = field(repr=False)
    media_type: str = field(init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.data, bytes):
            raise InputError(f"an image is made of bytes, not {type(self.data).__name__}", "Use Image.load(file).")
        if len(self.data) > limits.IMAGE_BYTES:
            raise InputError(f"the image {limits.over('IMAGE_BYTES')}")
        kind = next((kind for kind, start in _KINDS.items() if re.match(start, self.data)), None)
        if kind is None:
            raise InputError("the image isn't a PNG, JPEG, GIF or WebP file")
        object.__setattr__(self, "media_type", f"image/{kind}")

    @classmethod
    def load(cls, file: str | os.PathLike[str]) -> Image:
        try:
            with open(file, "rb") as stream:
                return cls(stream.read(limits.IMAGE_BYTES + 1))
        except OSError as error:
            raise InputError(f"{os.fspath(file)}: can't be read: {error.strerror}") from None
        except InputError as error:
            raise InputError(f"{os.fspath(file)}: {error.message}") from None

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> Any:
        """Its JSON is `{"image": base64}`, so that it can stand anywhere in a typed input."""
        from pydantic_core import core_schema as schema

        fields = schema.typed_dict_schema({"image": schema.typed_dict_field(schema.str_schema())})
        from_data = schema.no_info_after_validator_function(_from_data, fields)
        return schema.json_or_python_schema(
            from_data,
            schema.union_schema([schema.is_instance_schema(cls), from_data]),
            serialization=schema.plain_serializer_function_ser_schema(_to_data, info_arg=True),
        )


def as_base64(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def as_data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{as_base64(image)}"


def from_base64(text: str) -> Image:
    return Image(base64.b64decode(text, validate=True))


def _from_data(data: dict[str, str]) -> Image:
    try:
        return from_base64(data["image"])
    except InputError as error:
        raise ValueError(error.message) from None


def _to_data(image: object, info: Any) -> Any:
    """With a list of `images` in the context, each image moves there and leaves its number behind."""
    from pydantic_core import PydanticSerializationUnexpectedValue

    if not isinstance(image, Image):  # a union tries each of its members
        raise PydanticSerializationUnexpectedValue("not an image")
    if not isinstance(info.context, dict) or (images := info.context.get("images")) is None:
        return {"image": as_base64(image)}
    if image not in images:
        images.append(image)
    return f"[image {images.index(image) + 1}]"

"""The shape of a transcript line. Bulky fields stay undecoded until somebody needs them."""

import json
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from rescue.support.lenient_json import without_misfits
from rescue.support.lines import parse, parse_line, without_lone_surrogates

_NOTHING = Raw(b"null")


class Block(Struct, gc=False):
    type: str = ""
    id: str = ""
    name: str = ""
    text: str = ""
    tool_use_id: str = ""
    is_error: bool | None = None
    input: Raw = _NOTHING
    content: Any = None


class Usage(Struct, gc=False):
    input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    output_tokens: int | None = None

    @property
    def tokens(self) -> int:
        return (self.input_tokens or 0) + (self.cache_creation_input_tokens or 0) + (self.output_tokens or 0)


class Message(Struct, gc=False):
    id: str = ""
    model: str = ""
    content: str | list[Block] = ""
    usage: Usage | None = None
    stop_reason: str | None = ""  # None while the rest of the message is still to come

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "\n".join([block.text for block in self.content if block.type == "text"])

    @property
    def blocks(self) -> list[Block]:
        if isinstance(self.content, str):
            return []
        return self.content


class Quota(Struct, rename="camel", gc=False):
    resets_at: float | None = None
    rate_limit_type: str = ""


class Line(Struct, rename="camel", gc=False):
    type: str = ""
    timestamp: str | float | None = None
    cwd: str = ""
    message: Message | None = None
    is_meta: bool = False
    is_api_error_message: bool = False
    error: Any = None
    api_error: str = ""
    api_error_status: int = 0
    attribution_skill: str = ""
    requested_model: str = ""
    revives: str = ""
    quota_limits: Quota | None = None
    tool_denial_kind: Any = None
    shared_head_blocks: Any = None  # the prompt goes on in the next message


AnyLine = TypeVar("AnyLine", bound=Line)
_decode_line = msgspec.json.Decoder(Line).decode


def decode(raw: bytes) -> Line | None:
    """Decode a line as `decode_as` does, and more quickly."""
    try:
        return _decode_line(raw)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return _decode_what_fits(raw, Line)


def decode_as(raw: bytes, shape: type[AnyLine]) -> AnyLine | None:
    """Decode a line, or return None if it is not JSON. A field of a type that we do not know is left out."""
    try:
        return msgspec.json.decode(raw, type=shape)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return _decode_what_fits(raw, shape)


def _decode_what_fits(raw: bytes, shape: type[AnyLine]) -> AnyLine | None:
    try:
        value = parse(raw.decode("utf-8", "replace"))
    except ValueError:
        return None
    # msgspec refuses lone surrogates, which show as such only once their escapes are parsed.
    value = json.loads(without_lone_surrogates(json.dumps(value, ensure_ascii=False)))
    # A Raw field can only be filled from text, so the mended value is written out again.
    text = json.dumps(without_misfits(value, shape, strict=True), ensure_ascii=False)
    try:
        return msgspec.json.decode(text, type=shape)
    except msgspec.ValidationError:
        return None


def value_of(raw: Raw) -> Any:
    return parse_line(bytes(raw))


def text_of(content: Any) -> str:
    """Return the text of a tool result, which is a string or a list of blocks."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "\n".join(str(block.get("text", "")) for block in content if isinstance(block, dict))
    return ""

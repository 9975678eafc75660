"""What every reader and writer of files shares: ids, errors that say where, and writes that are whole or absent."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

ImageId = int | str
FilePath = str | os.PathLike[str]
Picture = tuple[str | None, ImageId | None]  # How a dialog names its picture: `image` and `image_id`.


class RoundKey(NamedTuple):
    """`dialog_id` is given only where `image_id` does not tell the dialogs apart."""

    image_id: ImageId | None
    round_id: int
    dialog_id: int | None = None

    def __str__(self) -> str:
        dialog = "" if self.dialog_id is None else f", dialog_id {self.dialog_id}"
        return f"image {self.image_id}{dialog}, round {self.round_id}"


def parse_id(value: object) -> ImageId:
    """An id, the same whether it was saved as a number or as a string.

    >>> parse_id("00042"), parse_id(42.0), parse_id(" cat ")
    (42, 42, 'cat')
    """
    if isinstance(value, str):
        text = value.strip()
        return int(text) if text.isdecimal() and int(text) < 2**63 else text
    if isinstance(value, int | float) and not isinstance(value, bool) and float(value).is_integer():
        return parse_id(str(int(value)))
    raise ValueError(f"an id must be a whole number or a string; got {value!r:.60}.")


def parse_int(value: object, name: str) -> int:
    with suppress(ValueError):
        if isinstance(number := parse_id(value), int):
            return number
    raise ValueError(f"{name} must be a whole number from 0; got {value!r:.60}.")


def parse_object(value: object, *required: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"expected an object with {', '.join(required)}; got {value!r:.60}.")
    if missing := [key for key in required if value.get(key) is None]:
        raise ValueError(f"{missing[0]!r} is missing or null; the keys are {', '.join(map(repr, value)):.120}.")
    return value


def parse_list(value: object, name: str) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError(f"{name} must be a list; got {value!r:.60}.")
    return value


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place` before the message of any `ValueError`, so that nested readers name the file and the record."""
    try:
        yield
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{place}: {error}") from None


def read_json_values(path: FilePath) -> list[Any]:
    """The items of a JSON array, the lines of a JSON Lines file, or a lone JSON object as a list of one."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        values, position, decoder = [], 0, json.JSONDecoder()
        while (position := _skip_space(text, position)) < len(text):
            value, position = decoder.raw_decode(text, position)
            values.append(value)
    except (UnicodeDecodeError, json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"not valid JSON in UTF-8 ({error}).") from None
    return values[0] if len(values) == 1 and isinstance(values[0], list) else values


def _skip_space(text: str, position: int) -> int:
    while position < len(text) and text[position].isspace():
        position += 1
    return position


def stamp(path: FilePath) -> str:
    """A string that changes whenever the file does, even if a copy restores its size and modification time."""
    status = os.stat(path)
    return f"{Path(path).resolve()}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """A temporary path that takes the place of `path` once it has been written without error."""
    target = Path(path)
    if target.exists() and not target.is_file() and not target.is_dir():
        yield target  # A device or a pipe, such as /dev/stdout.
        return
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        yield temporary
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def write_json(path: FilePath, value: object, indent: int | None = None) -> None:
    with replacing(path) as temporary:
        temporary.write_text(json.dumps(value, indent=indent) + "\n", encoding="utf-8")

"""Reading text as people save it, and writing files that are whole or absent."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO, TypeAlias

from tenure.errors import Invalid, NotFound, Unavailable

PathLike: TypeAlias = str | os.PathLike[str]

MAX_DOCUMENT_CHARS = 64 * 1024 * 1024


def encoding_of(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if start[1:2] == b"\0":
        return "utf-16-le"
    return "utf-16-be" if start[:1] == b"\0" else "utf-8-sig"


@contextmanager
def open_text(path: PathLike, *, errors: str = "strict") -> Iterator[TextIO]:
    """Opens UTF-8 or UTF-16 text, with or without a byte order mark, with any line endings."""
    try:
        with open(path, "rb") as raw:
            encoding = encoding_of(raw.read(2))
        with open(path, encoding=encoding, errors=errors if encoding == "utf-8-sig" else "replace") as text:
            yield text
    except FileNotFoundError:
        raise NotFound(f"There is no file {path}. Check the path.") from None
    except UnicodeError:
        raise Invalid(f"{path} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    except OSError as error:
        raise Invalid(f"Can't read {path}: {error.strerror}.") from None


def read_text(path: PathLike) -> str:
    with open_text(path) as file:
        text = file.read(MAX_DOCUMENT_CHARS + 1)
    if len(text) > MAX_DOCUMENT_CHARS:
        raise Invalid(f"{path} is longer than {MAX_DOCUMENT_CHARS} characters. Check that it is the right file.")
    return text


def content_lines(path: PathLike, longest: int = MAX_DOCUMENT_CHARS) -> Iterator[tuple[int, str]]:
    """Numbered lines, less blank and `#` ones. Undecodable bytes come through as lone surrogates."""
    with open_text(path, errors="surrogateescape") as file:
        for number, line in enumerate(iter(lambda: file.readline(longest + 1), ""), 1):
            if len(line) > longest and not line.endswith("\n"):
                raise Invalid(f"{path}:{number} is longer than {longest} characters. Check that it is the right file.")
            stripped = line.strip().lstrip("\ufeff")
            if stripped and not stripped.startswith("#"):
                yield number, stripped


def without_comment_lines(text: str) -> str:
    """Blanks `#` lines, so that line numbers stay right."""
    return re.sub(r"(?m)^[^\S\n]*#.*", "", text) if "#" in text else text


def sync_folder(folder: Path) -> None:
    """Makes a rename durable. Windows can't open a folder, and needs no such step."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def is_database(path: PathLike) -> bool:
    # One that is in use is known by its log: opening and closing it here would drop this process's locks on it.
    if os.path.exists(f"{path}-wal"):
        return True
    try:
        with open(path, "rb") as file:
            return file.read(16) == b"SQLite format 3\0"
    except OSError:
        return False


@contextmanager
def replacing(path: PathLike, *, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Writes beside `path`, and puts the file in place only once it is whole and durable."""
    target = Path(os.path.realpath(path))
    if os.path.exists(path) and not os.path.isfile(path) and not target.is_dir():  # a pipe or a device
        with open(path, "wb") as stream:
            yield stream
        return
    if is_database(target):
        raise Invalid(f"{path} is a database, perhaps a store or a backup, and is left as it is. Name another file.")
    partial = target.with_name(f"{target.name}.partial-{os.urandom(4).hex()}")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
        sync_folder(target.parent)
    except OSError as error:
        raise Unavailable(f"Can't write {target}: {error.strerror}. Choose another place.") from None
    finally:
        if os.path.exists(partial):
            partial.unlink()

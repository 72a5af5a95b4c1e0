"""Reading files as people save them, and writing them all at once or not at all."""

import codecs
import json
import os
import uuid
from pathlib import Path
from typing import Any

from emulator.errors import InputError

MAX_FILE_BYTES = 100_000_000

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_ENCODING_BY_MARK = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def asset_path(*parts: str) -> Path:
    """A shipped file: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent.parent
    checkout = package.parent
    root = checkout / "assets" if (checkout / "pyproject.toml").is_file() else package / "_assets"
    return root.joinpath(*parts)


def read_text(path: Path) -> str:
    """The file's text with LF line ends, from UTF-8 or any Unicode encoding that has a byte order mark."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path.name} is over the limit of {MAX_FILE_BYTES // 10**6} MB. Split it.")
    encoding = next((name for mark, name in _ENCODING_BY_MARK.items() if data.startswith(mark)), "utf-8-sig")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise InputError(f"{path.name} is not Unicode text (at byte {error.start}). Save it as UTF-8.") from None
    if "\0" in text:
        raise InputError(f"{path.name} is binary, or UTF-16 with no byte order mark. Save it as UTF-8 text.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse_json(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{where} is not JSON: {error.msg} at line {error.lineno}, column {error.colno}.") from None
    except (RecursionError, ValueError):
        raise InputError(f"{where} is nested too deeply or holds a number too long to read.") from None


def check_format(document: Any, name: str, newest_version: int, where: str) -> dict[str, Any]:
    """The document, if it is in one of our formats at a version that this release reads."""
    found = document.get("format") if isinstance(document, dict) else None
    if found != name:
        detail = f"it is a {found!s:.40} file" if found else 'it has no "format" field'
        raise InputError(f"{where} is not a {name} file: {detail}.")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise InputError(f'{where} needs a "version" that is a whole number from 1; got {version!r:.20}.')
    if version > newest_version:
        raise InputError(
            f"{where} is {name} version {version}, and this release reads up to {newest_version}. Upgrade tokenpace."
        )
    return document


def check_writable(path: Path) -> None:
    """Refuse an output path before the long work whose result it would lose."""
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give a file name.")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: the folder {path.parent} is missing or read-only.")


def write_atomically(path: Path, content: str | bytes) -> None:
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        partial.unlink(missing_ok=True)

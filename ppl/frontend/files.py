"""Read a user's file as text."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bs4.dammit import UnicodeDammit

from ppl.errors import PplError

# No Western text has these: a stray piece of UTF-8, a run of accents, or a symbol or accented capital inside a word.
_GARBLED = re.compile(
    r"Ã[^\0-\x7fÀ-ÿ]|Â[\xa0-¿]|â€|[^\0-\x7f\xa0–—…]{4}|[A-Za-z][ƒ†‡ˆ‰˜¡-¬¯³¶¸¹¼-¿ŠŒŽŸ][a-z]|[a-z](?:[À-Ö][a-z]|[ŠŽŸ])"
)


@contextmanager
def opening(name: str) -> Iterator[None]:
    """Report the system's refusal to read a file."""
    try:
        yield
    except FileNotFoundError:
        fix = "Check its name and its folder."
        raise PplError("file-not-found", f"There is no file {name}.", fix=fix) from None
    except OSError as error:
        cause = f"{name} cannot be read: {error.strerror}."
        raise PplError("unreadable-file", cause, fix="Name a file that you may read.") from None


def read_text(path: str | os.PathLike[str]) -> str:
    return decode(Path(path).read_bytes, os.fspath(path), None, "Save it as plain text in UTF-8.")


def decode(read: Callable[[], bytes], name: str, encoding: str | None, fix: str) -> str:
    """Text with `\\n` for every line end.

    A byte-order mark overrules `encoding`. With neither, it is UTF-8, or else Windows-1252.
    """
    allowed = [encoding.lower()] if encoding else ["utf-8", "windows-1252"]
    with opening(name):
        # Latin-1 takes any bytes, so the library never goes on to guess, or to replace characters.
        result = UnicodeDammit(read(), user_encodings=[*allowed, "latin-1"])
    text, used, marked = (
        result.unicode_markup or "",
        result.original_encoding,
        result.detector.sniffed_encoding,
    )
    problem = f"{name} is not {marked or encoding or 'UTF-8 or Windows-1252'} text"
    if text and used not in map(result.find_codec, [marked] if marked else allowed):
        raise PplError("not-utf8", f"{problem}.", fix=fix)
    if "\0" in text:
        raise PplError("not-utf8", f"{problem}: it holds zero bytes.", fix=fix)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not encoding and used == "windows-1252" and (garbled := _GARBLED.search(text)):
        line = text.count("\n", 0, garbled.start()) + 1
        raise PplError("not-utf8", f'{problem}: line {line} would hold "{garbled[0]}".', fix=fix)
    return text

"""Read a user's file as text."""

from __future__ import annotations

import codecs
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import webencodings

from ppl.errors import PplError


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
    return decode(Path(path).read_bytes, os.fspath(path), "UTF-8", "Save it as plain text in UTF-8.")


def decode(read: Callable[[], bytes], name: str, encoding: str | None, fix: str) -> str:
    """Text with `\\n` for every line end. A byte-order mark overrules `encoding`; None is UTF-8 or Windows-1252."""
    with opening(name):
        content = read()
    if encoding:
        stated = webencodings.Encoding(encoding, codecs.lookup(encoding))
        try:
            text: str = webencodings.decode(content, stated, errors="strict")[0]
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise PplError("not-utf8", f"{name} is not {encoding} text (line {line}).", fix=fix) from None
    else:
        from bs4.dammit import UnicodeDammit  # slow to import

        # Latin-1 takes any bytes, so the library never goes on to guess, or to replace characters.
        result = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252", "latin-1"])
        text, marked = result.unicode_markup or "", result.detector.sniffed_encoding
        if text and result.original_encoding not in ([marked] if marked else ["utf-8", "windows-1252"]):
            raise PplError("not-utf8", f"{name} is not {marked or 'UTF-8 or Windows-1252'} text.", fix=fix)
    if "\0" in text:
        raise PplError("not-utf8", f"{name} is not {encoding or 'plain'} text: it holds zero bytes.", fix=fix)
    return text.replace("\r\n", "\n").replace("\r", "\n")

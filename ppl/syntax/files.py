"""Read a user's file as text."""

from __future__ import annotations

import os
from pathlib import Path

from ppl.errors import PplError


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a UTF-8 file, without its byte-order mark and with `\\n` for every line end."""
    name = os.fspath(path)
    save_as_utf8 = 'Save it as plain text in UTF-8. A spreadsheet calls that "CSV UTF-8".'
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise PplError(
            "file-not-found", f"There is no file {name}.", fix="Check its name and its folder."
        ) from None
    except OSError as error:
        raise PplError(
            "unreadable-file",
            f"{name} cannot be read: {error.strerror}.",
            fix="Name a file that you may read.",
        ) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise PplError("not-utf8", f"{name} is not UTF-8 text (line {line}).", fix=save_as_utf8) from None
    if "\0" in text:
        raise PplError("not-utf8", f"{name} is not UTF-8 text: it holds zero bytes.", fix=save_as_utf8)
    return text

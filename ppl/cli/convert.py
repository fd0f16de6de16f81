"""`ppl convert`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

from ppl.api.guard import OptionError
from ppl.cli import options, output
from ppl.cli.options import option
from ppl.errors import PplError, printable
from ppl.frontend import bugs, read_model
from ppl.frontend.printer import format_program
from ppl.io.files import replacing


def convert(
    model: options.ModelFile, out: Annotated[str | None, option("FILE", "Write to this .ppl file.")] = None
) -> None:
    """Rewrite a BUGS or JAGS model in ppl's own language, with its comments."""
    if out is not None and (not out.lower().endswith(".ppl") or Path(out).resolve() == Path(model).resolve()):
        raise OptionError(f"the model cannot be written to {out}", "give a new file name that ends in .ppl")
    options.check_out(out)
    program = read_model(model)
    if not bugs.is_bugs(program.source):
        raise PplError("not-bugs", f"{model} has no `model {{ … }}` block, and is in ppl's language already")
    text = format_program(program, bugs.comments(program.source))
    output.warn(list(program.warnings))
    if out is None:
        sys.stdout.write("\n".join(map(printable, text.expandtabs(4).split("\n"))))
    else:
        with replacing(out) as draft:
            Path(draft).write_text(text, encoding="utf-8")

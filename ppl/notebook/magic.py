"""The `%%ppl` cell magic: the cell is a model, and the notebook's variables are its data."""

from __future__ import annotations

import argparse
import inspect
import shlex
from collections.abc import Collection, Mapping
from typing import Any, NoReturn

from ppl import data as datasets
from ppl.api.guard import OptionError
from ppl.api.model import Model
from ppl.api.posterior import Posterior
from ppl.errors import printable
from ppl.graph.site import sites_in
from ppl.syntax import parse, tree


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise OptionError(message, "`%%ppl?` lists the options")


def _parser() -> _Parser:
    about = "Run the cell as a model. Names that it uses take their values from the notebook's variables."
    parser = _Parser("%%ppl", description=about, add_help=False, allow_abbrev=False)
    add = parser.add_argument
    add("name", nargs="?", help="keep the result in this variable")
    add("--data", action="append", default=[], metavar="NAME", help="a frame or mapping, or else a file")
    add("--latent", action="append", default=[], metavar="NAME", help="do not read this from the notebook")
    add("--no-run", action="store_true", help="give the model, not its posterior")
    running = parser.add_argument_group("as for Model.run").add_argument
    running("--query", action="append", metavar="EXPR")
    running("--without", action="append", metavar="PASS")
    for option in ("method", "proposal"):
        running(f"--{option}", metavar="NAME")
    for option in ("chains", "draws", "warmup", "thin", "seed", "threads"):
        running(f"--{option}", type=int, metavar="N")
    running("--target-accept", type=float, metavar="P")
    return parser


def _names_in(program: tree.Program) -> tuple[list[str], list[str]]:
    """The names that data could supply: the random variables, and the inputs."""
    sites = list(sites_in(program.statements))
    drawn = dict.fromkeys(site.name for site in sites if isinstance(site.node, tree.Draw))
    defined = {*drawn, *(site.name for site in sites if isinstance(site.node, tree.Assign))}
    inputs: dict[str, None] = {}
    for site in sites:
        left = () if isinstance(site.node, tree.Factor) else site.target.indices
        bound = defined | {plate.index.name for plate in site.plates}
        nodes = (node for root in (site.right, *left, *(p.over for p in site.plates)) for node in root.walk())
        inputs |= {
            node.name: None for node in nodes if isinstance(node, tree.Name) and node.name not in bound
        }
    return list(drawn), list(inputs)


def _from_notebook(
    program: tree.Program, variables: Mapping[str, Any], skip: Collection[str]
) -> dict[str, Any]:
    """A leftover variable would silently make an unknown observed, so what is taken is always announced."""
    drawn, inputs = _names_in(program)
    values = {name: variables[name] for name in (*drawn, *inputs) if name in variables and name not in skip}
    taken = {
        name: value
        for name, value in values.items()  # `beta` or `floor` may well be something imported
        if not (callable(value) or inspect.ismodule(value) or isinstance(value, Model | Posterior))
    }
    if taken:
        names = (f"{name} (observed)" if name in drawn else name for name in taken)
        print(printable(f"From the notebook: {', '.join(names)}"))
    return taken


def run_cell(line: str, cell: str, variables: dict[str, Any]) -> Model | Posterior:
    try:
        options = vars(_parser().parse_args(shlex.split(line, comments=True)))
    except ValueError as error:
        raise OptionError(f"the line after %%ppl cannot be read: {error}") from None
    name, sources, latent, no_run = (options.pop(key) for key in ("name", "data", "latent", "no_run"))
    if name is not None and not name.isidentifier():
        raise OptionError(f"`{name}` cannot be the name of a variable")
    program = parse(f"\n{cell}", "<cell>")  # the line of `%%ppl` counts, as it does in the editor
    given = datasets.load([variables.get(source, source) for source in sources])
    model = Model(program, [_from_notebook(program, variables, {*latent, *given}), given])
    result = model if no_run else model.run(**{key: own for key, own in options.items() if own is not None})
    if name is not None:
        variables[name] = result
    return result


def register(shell: Any) -> None:
    def ppl(line: str, cell: str) -> Model | Posterior:
        return run_cell(line, cell, shell.user_ns)

    ppl.__doc__ = _parser().format_help()
    ppl._ipython_magic_no_var_expand = True  # type: ignore[attr-defined]  # `$` and braces stay as typed
    shell.register_magic_function(ppl, "cell")

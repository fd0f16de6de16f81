"""Data that nothing reads, beside an unobserved variable of nearly the same name."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator

from ppl.errors import Message
from ppl.frontend import tree
from ppl.io.data import Dataset
from ppl.model.order import name_graph
from ppl.model.site import sites_in

MIN_SIMILARITY = 0.8  # one letter wrong in five


def misnamed(program: tree.Program, data: Dataset) -> Iterator[Message]:
    sites = list(sites_in(program.prepared + program.statements))
    mentioned = {
        n.name for site in sites for root in site.roots for n in root.walk() if isinstance(n, tree.Name)
    }
    links = name_graph(sites)
    unread = [name for name in data if name not in mentioned and name not in links]
    drawn = {site.name: site for site in reversed(sites) if isinstance(site.node, tree.Draw)}
    for name, site in drawn.items():
        is_outcome = not set(links.successors(name)) - {name}
        if name not in data and (near := [other for other in unread if _is_slip(name, other, is_outcome)]):
            cause = f"`{name}` has no data, and nothing reads `{near[0]}` in {data[near[0]].origin}"
            fix = f"to observe it, call both `{near[0]}`; if they are different things, rename one"
            yield Message("unobserved-name", cause, site.target.name.span, fix)


def _is_slip(name: str, other: str, is_outcome: bool) -> bool:
    """Another number, or another letter as a word, makes another name: `y1` and `y2`, `x_new` and `y_new`."""
    words = [re.findall(r"[^\W\d_]+|\d+", text.casefold()) for text in (name, other)]
    first, second = ("".join(own) for own in words)
    if first == second:
        return is_outcome or len(first) > 1  # a parameter `b` is no slip for a column `B`
    marks = [[word for word in own if word.isdigit() or len(word) == 1] for own in words]
    similarity = difflib.SequenceMatcher(None, first, second).ratio()
    return is_outcome and marks[0] == marks[1] and similarity >= MIN_SIMILARITY

"""A Markov chain in words and tables, from the object that `--json` prints."""

from __future__ import annotations

from typing import Any

from ppl.errors import printable
from ppl.report.columns import MAX_ROWS, columns


def markov_text(chain: dict[str, Any], has_start: bool) -> str:
    states, steps, classes = chain["states"][:MAX_ROWS], chain["steps"], chain["classes"]
    rows = {f"from {state}": row for state, row in zip(states, chain["matrix"])}
    stationary = [own["stationary"] for own in classes if own["closed"]][:MAX_ROWS]
    rows |= {"stationary" + f" {n}" * (len(stationary) > 1): own for n, own in enumerate(stationary, 1)}
    if steps is not None:
        later = zip((f"{steps:,} steps from {state}" for state in states), chain["after"])
        rows |= {f"after {steps:,} steps": chain["after"]} if has_start else dict(later)
    cells = {name: dict(zip(states, row)) for name, row in rows.items()}
    hidden = len(chain["states"]) - len(states)
    lines = [f"… and {hidden:,} more states"] * bool(hidden) + [""]
    if not chain["irreducible"]:
        lines.append(f"reducible, with {len(classes):,} classes")
        for own in classes[:MAX_ROWS]:
            kind = f"closed, period {own['period']}" if own["closed"] else "transient"
            lines.append(f"  {', '.join(own['states'][:MAX_ROWS])}: {kind}")
    elif chain["period"] == 1:
        lines.append("irreducible; aperiodic, so it settles from any start")
    else:
        lines.append(f"irreducible; period {chain['period']}, so it need not settle")
    lines.append(f"detailed balance {'holds' if chain['detailed_balance'] else 'does not hold'}")
    return "\n".join([columns(cells, {s: f"to {s}" for s in states}, None), *map(printable, lines)])

"""The classic BUGS examples as pairs of a model and its data, and JAGS's draws for them."""

from __future__ import annotations

import json
import math
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Case:
    model: Path
    data: Path
    inits: Path | None
    names: tuple[str, ...]  # what the example's own script monitors, and every latent variable

    @property
    def title(self) -> str:
        return f"{self.model.parent.name}.{self.model.stem}.{self.data.stem.removesuffix('-data')}"


@dataclass(frozen=True)
class Run:
    draws: dict[str, np.ndarray]  # (chain, draw, …)
    compile: float  # CPU seconds
    sample: float


def find_cases(folder: Path) -> list[Case]:
    """Each pair that a script names; a model with no script takes the data of its folder's first one."""
    cases: dict[tuple[Path, Path], Case] = {}
    for example in sorted(path for path in folder.glob("vol*/*") if path.is_dir()):
        scripts = sorted(example.glob("*.cmd"), key=lambda path: (not path.name.startswith("test"), path))
        named = [_read_script(script) for script in scripts]
        spare = [
            (model, *named[0][1:3], ()) for model in sorted({*example.glob("*.bug")} - {n[0] for n in named})
        ]
        for model, data, inits, monitored in named + spare:
            usable = inits if inits and inits.exists() else named[0][2]
            names = tuple(sorted({*monitored, *_latent_names(model, data)} - {"deviance"}))
            cases.setdefault((model, data), Case(model, data, usable, names))
    return list(cases.values())


def _without_comments(path: Path) -> str:
    return re.sub(r"#[^\n]*|/\*.*?\*/", "", path.read_text(errors="replace"), flags=re.DOTALL)


def _read_script(script: Path) -> tuple[Path, Path, Path | None, tuple[str, ...]]:
    text = _without_comments(script)
    files = {
        kind: script.parent / name
        for kind, name in re.findall(r'(model|data|inits|parameters) in "?([\w.-]+)', text)
    }
    monitored = tuple(re.findall(r"monitor +([\w.]+)", text))
    return files["model"], files["data"], files.get("inits") or files.get("parameters"), monitored


def _latent_names(model: Path, data: Path) -> set[str]:
    text = _without_comments(model)
    before = r"([A-Za-z][\w.]*)\s*(?:\[[^][]*\])?\s*"
    drawn = set(re.findall(before + "~", text))
    computed = set(re.findall(before + "<-", text[: text.rfind("model")]))
    return drawn - computed - set(re.findall(r'([\w.]+)["`]?\s*<-', data.read_text()))


def run_jags(
    case: Case, out: Path, warmup: int, draws: int, seconds: float = 0, glm: bool = True
) -> Run | str:
    """JAGS's draws, or its complaint. Both are kept at `out`, and used again if they are there."""
    summary, failure = Path(f"{out}.json"), Path(f"{out}.txt")
    if not summary.exists() and not failure.exists():
        out.parent.mkdir(parents=True, exist_ok=True)
        script = Path(__file__).with_name("jags.R")
        arguments = [
            script,
            case.model,
            case.data,
            case.inits or "",
            out,
            warmup,
            draws,
            seconds,
            *case.names,
        ]
        done = subprocess.run(
            ["Rscript", *map(str, arguments)],
            env=os.environ | {"GLM": str(int(glm))},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            failure.write_text(done.stderr)
    if failure.exists():
        return " ".join(failure.read_text().split())
    facts, numbers, found = json.loads(summary.read_text()), np.fromfile(f"{out}.bin"), {}
    for name, shape in facts["shapes"].items():
        own, numbers = np.split(numbers, [math.prod(shape)])
        found[name] = np.moveaxis(own.reshape(shape, order="F"), (-1, -2), (0, 1))
    return Run(found, facts["compile"], facts["sample"])

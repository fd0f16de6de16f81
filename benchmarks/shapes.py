"""Five models of different shapes on simulated data: effective draws a second, alone or beside Stan.

    python benchmarks/shapes.py [--stan] [NAME ...]

`--stan` needs cmdstanpy and CmdStan. Each side runs 4 chains of 1,000 + 1,000 on one thread.
"""

import argparse
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np

import ppl
from ppl.results.diagnostics import summarise_draws

FOLDER = Path(__file__).parent / "shapes"


def ordinal(rng):
    x = rng.normal(size=(500, 4))
    latent = x @ [1, -0.5, 0.25, 0] + rng.logistic(size=500)
    return {"N": 500, "K": 4, "X": x, "y": 1 + np.searchsorted([-2, -0.5, 0.5, 2], latent)}


def zero_inflated(rng):
    x = rng.normal(size=500)
    return {"N": 500, "x": x, "y": (rng.random(500) < 0.7) * rng.poisson(np.exp(0.8 + 0.5 * x))}


def volatility(rng):
    h = np.zeros(300)
    for t in range(1, 300):
        h[t] = 0.95 * h[t - 1] + 0.25 * rng.normal()
    return {"T": 300, "y": rng.normal(0, np.exp((h - 1) / 2))}


def crossed(rng):
    subject, item, x = rng.integers(50, size=1000), rng.integers(20, size=1000), rng.normal(size=1000)
    y = rng.normal(1 + 0.5 * x + rng.normal(0, 0.7, 50)[subject] + rng.normal(0, 0.4, 20)[item], 1)
    return {"N": 1000, "J": 50, "K": 20, "subject": subject + 1, "item": item + 1, "x": x, "y": y}


def gaussian_process(rng):
    x = np.sort(rng.uniform(0, 10, 40))
    return {"N": 40, "x": x, "y": rng.normal(np.sin(x) + 0.5 * np.cos(2 * x), 0.3)}


SIMULATORS = {f.__name__: f for f in (ordinal, zero_inflated, volatility, crossed, gaussian_process)}


def run_stan(name, data, names, seed):
    """The summary of those names that the Stan model has too, and the seconds that its chains report."""
    from cmdstanpy import CmdStanModel

    with tempfile.TemporaryDirectory() as folder:
        model = CmdStanModel(stan_file=shutil.copy(FOLDER / f"{name}.stan", folder))
        fit = model.sample(data, parallel_chains=1, seed=seed, show_progress=False, output_dir=folder)
        texts = (file.read_text() for file in Path(folder).glob("*.csv"))
        seconds = sum(float(re.search(r"([\d.]+) seconds \(Total\)", text)[1]) for text in texts)
        shared = [name for name in names if name in fit.column_names]
        draws = fit.draws()[..., [fit.column_names.index(name) for name in shared]].swapaxes(0, 1)
    return summarise_draws(shared, draws), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(SIMULATORS))
    parser.add_argument("--stan", action="store_true")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for name in options.names:
        data = SIMULATORS[name](np.random.default_rng(0))
        posterior = ppl.load(FOLDER / f"{name}.ppl", data).run(seed=options.seed, threads=1)
        ours, result = posterior.summary(), posterior.to_dict()
        line = f"{name:18} compiled in {result['seconds']['compile']:.2f} s"
        if options.stan:
            theirs, seconds = run_stan(name, data, ours.names, options.seed)
            ours = ours.take([ours.names.index(shared) for shared in theirs.names])
            apart = abs(ours.mean - theirs.mean) / np.hypot(ours.mcse, theirs.mcse)
        rate = np.nanmin(ours.ess_bulk) / result["seconds"]["sample"]
        line += f"  ESS {np.nanmin(ours.ess_bulk):5.0f}  ESS/s {rate:7.0f}"
        if options.stan:
            their_rate = theirs.ess_bulk.min() / seconds
            line += f"  Stan {their_rate:5.0f}  ratio {rate / their_rate:5.1f}  means apart {apart.max():.1f} MCSE"
        print(line, *(warning.code for warning in posterior.warnings), flush=True)


if __name__ == "__main__":
    main()

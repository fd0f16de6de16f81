"""What `with_data` saves: the CPU time to the first draw of a refit, beside that of compiling with no cache."""

import os
import tempfile
import time
import warnings

import numpy as np

import ppl
from ppl.infer.mcmc.chains import Sampler
from ppl.infer.settings import Settings

REPEATS = 20
LINE = "a ~ N(0, 2); b ~ N(0, 2); c ~ N(0, 2); d ~ N(0, 2); eta = a + b * x + c * x^2 + d * x^3"
MODELS = {
    "conjugate": ("p ~ Beta(1, 1); y ~ Bernoulli(p)", ("y",)),
    "logistic": (f"{LINE}; y ~ Bernoulli(inv_logit(eta))", ("x", "y")),
    "robust": (f"{LINE}; s ~ HalfNormal(2); z ~ StudentT(4, eta, s)", ("x", "z")),
}


def data(names, rng):
    columns = {"x": rng.normal(size=30), "y": rng.integers(2, size=30), "z": rng.normal(size=30)}
    return {name: columns[name] for name in names}


def milliseconds(make, names, cold):
    rng, started = np.random.default_rng(1), time.process_time()
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as folder:
            if cold:
                os.environ["PPL_CACHE_DIR"] = folder
            if (plan := make(data(names, rng)).plan()).sampled:
                Sampler(plan, Settings())
    return 1000 * (time.process_time() - started) / REPEATS


warnings.simplefilter("ignore")
for name, (text, names) in MODELS.items():
    model = ppl.compile(text)
    cold = milliseconds(lambda rows, text=text: ppl.compile(text, rows), names, cold=True)
    refit = milliseconds(model.with_data, names, cold=False)
    print(f"{name}: compile {cold:.0f} ms, refit {refit:.0f} ms, ratio {refit / cold:.2f}")

"""Ctrl-C, checkpoints, `keep`, and executors."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ppl
from ppl.infer.mcmc import chains
from ppl.infer.mcmc.chain import DONE, STOP, Chain
from ppl.infer.settings import Settings

TEXT = """m ~ Laplace(0, 2); s ~ HalfNormal(1); u[1:3] ~ Normal(m, s); y ~ Poisson(exp(u))
    w ~ Beta(2, 2); c ~ Logistic(0, 1); z[1:4] ~ Bern(w); x ~ Normal(c * z, 1); new ~ Laplace(c, 1)
    data { y = [1, 4, 9]; x = [0.1, 2, 2.5, -1] }"""
WEIGHTY = """b[1:20] ~ Normal(0, 1)
    for i in 1:2000 { for k in 1:20 { X[i, k] = sin(i * k) }; factor -log1p(exp(X[i, :] @ b)) }"""


@pytest.fixture(scope="module")
def model():
    return ppl.compile(TEXT)


def fresh_chain(sampler):
    return Chain(0, np.random.default_rng(1), np.zeros((sampler.settings.draws, sampler.width)))


def stopped_again_and_again(sampler):
    chain, stops = fresh_chain(sampler), set()
    with ThreadPoolExecutor(1) as pool:
        while chain.sweeps < sampler.sweeps:
            chain.control[STOP] = 0
            running = pool.submit(sampler.advance, chain)
            time.sleep(1e-4)
            chain.control[STOP] = 1
            running.result()
            stops.add(chain.control[DONE])
    return chain, stops


@pytest.mark.parametrize("method", ["auto", "gibbs", "mh", "importance"])
def test_stopping_anywhere_leaves_the_draws_unchanged(model, method):
    """A second thread raises the stop flag at arbitrary moments, in warm-up, between windows and mid-thin."""
    sampler = chains.Sampler(model.plan(method, (), None), Settings(warmup=600, draws=1500, thin=3))
    whole = fresh_chain(sampler)
    sampler.advance(whole)
    # On a busy machine a chain can finish before the flag is ever raised.
    tries = (stopped_again_and_again(sampler) for _ in range(200))
    broken = next(chain for chain, stops in tries if len(stops - {0}) > 1)
    assert (whole.draws == broken.draws).all()


def start(tmp_path, *more):
    (tmp_path / "m.ppl").write_text(WEIGHTY)
    command = [
        sys.executable,
        "-m",
        "ppl",
        "run",
        "m.ppl",
        "--method=gibbs",
        "--warmup=5",
        "--chains=2",
        "--out=d.csv",
    ]
    process = subprocess.Popen(
        [*command, "--checkpoint=c.npz", "--checkpoint-every=0.1", *more],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    while process.poll() is None and not has_draws(tmp_path / "c.npz"):
        time.sleep(0.01)
    return process


def has_draws(path):
    return path.exists() and len(np.load(path)["draws0"]) > 0


def test_a_killed_run_resumes_to_the_same_draws(tmp_path):
    process = start(tmp_path, "--draws=400", "--seed=3")
    process.kill()
    process.communicate()
    assert 0 < len(np.load(tmp_path / "c.npz")["draws0"]) < 400
    model, options = ppl.load(tmp_path / "m.ppl"), {"warmup": 5, "chains": 2, "draws": 400}
    resumed = model.run("gibbs", checkpoint=tmp_path / "c.npz", **options)
    assert (resumed["b"] == model.run("gibbs", seed=3, **options)["b"]).all()


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send SIGINT to one process")
def test_ctrl_c_keeps_the_draws_so_far(tmp_path):
    process = start(tmp_path, "--draws=1000000")
    process.send_signal(signal.SIGINT)
    out, err = process.communicate(timeout=120)
    assert process.returncode == 130
    assert "b[1]" in out and "warning[interrupted]" in err and "Traceback" not in err
    assert 1 < len((tmp_path / "d.csv").read_text().splitlines()) < 1_000_000


def test_a_checkpoint_serves_only_its_own_run(model, tmp_path):
    path = tmp_path / "c.npz"
    model.run(seed=1, draws=10, checkpoint=path)
    for other, options in (
        (model, {"seed": 2}),
        (model, {"thin": 2}),
        (ppl.compile(TEXT, {"y": [1, 4, 8]}), {}),
    ):
        with pytest.raises(ppl.PplError, match="other-checkpoint"):
            other.run(draws=10, checkpoint=path, **options)
    for damaged in (path.read_bytes()[:500], b"", b"my thesis"):
        path.write_bytes(damaged)
        with pytest.raises(ppl.PplError, match="bad-checkpoint"):
            model.run(seed=1, draws=10, checkpoint=path)
        assert path.read_bytes() == damaged


def test_keep_stores_only_what_is_asked_for(model):
    everything, some = (model.run(seed=1, keep=keep, query="m > 0") for keep in (None, "z, new"))
    summary = some.summary()
    assert summary.names == ["z[1]", "z[2]", "z[3]", "z[4]", "new", "m > 0"]
    assert (some["m"] == everything["m"]).all() and (some["z"] == everything["z"]).all()
    assert {w.code for w in some.warnings} <= {w.code for w in everything.warnings}
    with pytest.raises(ppl.PplError, match="not-kept"):
        some["u"]
    with pytest.raises(ppl.PplError, match="no such name"):
        model.run(keep="ww")


def test_an_executor_gives_the_same_draws(model):
    with ThreadPoolExecutor(1) as executor:
        there = model.run(seed=1, draws=50, init={"m": 1}, executor=executor)
    assert (there["u"] == model.run(seed=1, draws=50, init={"m": 1})["u"]).all()


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_same_draws(tmp_path):
    distributed = pytest.importorskip("distributed")
    model, options = ppl.compile(WEIGHTY), {"seed": 1, "warmup": 5, "draws": 150}
    quiet = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **quiet) as cluster,
        distributed.Client(cluster) as client,
    ):
        pids, killed = client.run(os.getpid), []

        def kill_a_busy_worker(_):
            busy = [worker for worker, tasks in client.processing().items() if tasks]
            if busy and not killed:
                killed.append(pids[busy[0]])
                os.kill(killed[0], signal.SIGKILL)

        there = model.run(
            "gibbs", executor=client.get_executor(pure=False), progress=kill_a_busy_worker, **options
        )
    assert killed
    assert (there["b"] == model.run("gibbs", **options)["b"]).all()

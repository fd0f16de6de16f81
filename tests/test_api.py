"""`ppl.compile`, `Model` and `Posterior`."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ppl

COIN, TOSSES = "theta ~ Beta(a,b); y ~ Bin(N,theta)", {"a": 2, "b": 3, "N": 10, "y": 7}
TOWNS = "alpha[levels(town)] ~ Normal(0, 1); y ~ Normal(alpha[town], 1)"
FRAME = pd.DataFrame({"town": ["b", "a", "b", "a"], "y": [1.0, 2.0, 5.0, None]})


def test_an_exact_posterior():
    posterior = ppl.compile(COIN, data=TOSSES).run(seed=1, chains=2, draws=30)
    assert posterior.exact
    assert posterior.log_evidence == pytest.approx(stats.betabinom.logpmf(7, 10, 2, 3))
    assert posterior.distribution("theta").cdf(0.4) == pytest.approx(stats.beta.cdf(0.4, 9, 6))
    assert posterior.summary()["theta"]["mean"] == pytest.approx(0.6)
    assert posterior["theta"].shape == (2, 30)
    assert "Beta(9, 6)" in repr(posterior)
    assert json.loads(json.dumps(posterior.to_dict(), allow_nan=False))["seed"] == 1


def test_data_from_a_path_a_frame_or_a_mapping(tmp_path):
    (model := tmp_path / "m.ppl").write_text(TOWNS)
    FRAME.to_csv(table := tmp_path / "d.csv", index=False)
    for data in (table, str(table), FRAME, FRAME.to_dict("list")):
        summary = ppl.load(model, data=data).run().summary()
        assert {name: summary[name]["mean"] for name in summary} == pytest.approx(
            {"alpha[a]": 1, "alpha[b]": 2, "y[4]": 1}
        )


def test_names_elements_and_expressions_share_their_draws():
    posterior = ppl.compile(TOWNS, FRAME).run(seed=1, draws=20)
    alpha, y = posterior["alpha"], posterior["y"]
    assert (alpha.shape, y.shape) == ((4, 20, 2), (4, 20, 4))
    assert (y[..., :3] == [1, 2, 5]).all()
    assert (posterior["y[4]"] == y[..., 3]).all()
    assert (posterior["alpha[b]"] == alpha[..., 1]).all()
    assert posterior['alpha["b"] - alpha["a"]'] == pytest.approx(alpha[..., 1] - alpha[..., 0])
    assert posterior.distribution("alpha[b]").std() == pytest.approx(3**-0.5)


def test_changing_the_draws_or_the_data_afterwards_changes_nothing():
    y = np.array([1.0, 2.0])
    model = ppl.compile("m ~ Normal(0, 1); y ~ Normal(m, 1)", {"y": y})
    y[:] = 100
    posterior = model.run(seed=1)
    before = posterior["m"].copy()
    posterior["m"][...] = 0
    assert (posterior["m"] == before).all()
    assert posterior.summary()["m"]["mean"] == pytest.approx(1)


def test_a_reported_seed_repeats_the_run():
    model = ppl.compile(COIN, TOSSES)
    first = model.run("mh", draws=20, warmup=20)
    assert (
        model.run("mh", draws=20, warmup=20, seed=first.to_dict()["seed"])["theta"] == first["theta"]
    ).all()


def test_the_graph_has_no_edge_for_length_or_levels():
    graph = ppl.compile(f"{TOWNS}; n = length(y)", FRAME).graph
    assert isinstance(graph, nx.DiGraph)
    assert set(graph.edges) == {("alpha", "y"), ("town", "y")}
    assert dict(graph.nodes(data="kind")) == {
        "alpha": "latent",
        "y": "observed",
        "town": "input",
        "n": "deterministic",
    }


def test_a_recurrence_leaves_the_graph_acyclic():
    text = "s ~ Exp(1); v[1] = s; for t in 2:3 { v[t] = s + y[t - 1]^2 }; y ~ Normal(0, v)"
    assert nx.is_directed_acyclic_graph(ppl.compile(text, {"y": [1, 2, 3]}).graph)


def test_explain_gives_the_reason():
    assert "Beta" in str(ppl.compile(COIN, TOSSES).explain())


def test_comparisons_inside_a_sum_of_an_exact_variable():
    found = ppl.compile("m ~ Uniform(0, 1); n = sum([0.2, 0.5] > m)").run(seed=1).summary()["n"]
    assert abs(found["mean"] - 0.7) <= 4 * found["mcse"] + 1e-9


@pytest.mark.parametrize(
    ("call", "code"),
    [
        (lambda model: model.run(draws=2.5), "bad-option"),
        (lambda model: model.run("magic"), "bad-option"),
        (lambda model: model.run(seed="1"), "bad-option"),
        (lambda model: model.run().summary(95), "bad-option"),
        (lambda model: model.run()["phi"], "unknown-name"),
        (lambda model: model.run("mh", draws=10, warmup=10).distribution("theta"), "not-exact"),
    ],
)
def test_mistakes_raise_one_kind_of_error(call, code):
    with pytest.raises(ppl.PplError) as caught:
        call(ppl.compile(COIN, TOSSES))
    assert caught.value.message.code == code

"""Rows and observations."""

import numpy as np
import pytest
from scipy import stats

import ppl
from ppl.io import data as datasets
from ppl.model.bind import bind
from ppl.model.observations import hiding, keeping, observation_names, pointwise_log_likelihood
from ppl.model.rebinding import appended
from ppl.model.rows import one_sample

DATA = {
    "N": 4,
    "K": 4,
    "y": [1.0, 2.5, 0.5, 3.0],
    "z": [1, 0, 1, 1],
    "x": [0.1, 0.2, 0.4, 0.8],
    "u": [4, 3, 2, 1],
    "g": [1, 2, 2, 4],
    "town": ["b", "a", "b", "c"],
    "X": np.arange(16.0).reshape(4, 4),
    "Y": np.eye(4),
}


def graph_of(text, data=DATA):
    return ppl.compile(text, data).bound


@pytest.mark.parametrize(
    ("text", "columns", "sizes"),
    [
        ("b ~ N(0, 1); y ~ N(b * x + mean(u), 1)", "y x", ""),
        ("a[1:K] ~ N(u, 1); y ~ N(a[g], 1)", "y g", ""),
        ("a[1:K] ~ N(u, 1); for i in 1:N { m[i] = a[g[i]] * x[i]; y[i] ~ N(m[i], 1) }", "y g x", "N"),
        ("y ~ N(X @ u, 1)", "y X", ""),
        ("a[1:N] ~ N(x, 1); y ~ N(a, 1)", "y x", "N"),
        ("Y ~ N(X + x, 1)", "Y X", ""),
        ("for i in 1:N { Y[i, :] ~ N(u * x[i], 1) }", "Y x", "N"),
        ("y ~ N(x, 1); z ~ Bern(x)", "y x z", ""),
    ],
)
def test_a_row_holds_what_is_read_with_it_though_other_arrays_are_as_long(text, columns, sizes):
    table = one_sample(graph_of(text))
    assert (table.count, table.arrays.keys() & DATA, table.sizes) == (
        4,
        set(columns.split()),
        tuple(sizes.split()),
    )


def test_separate_samples_need_a_choice():
    graph = graph_of("y ~ N(x, 1); z ~ Bern(0.5)")
    with pytest.raises(ppl.PplError, match="--observed y"):
        one_sample(graph)
    assert one_sample(graph, ["z"]).arrays == {"z": 0}
    with pytest.raises(ppl.PplError, match="not an observed variable"):
        one_sample(graph, ["x"])


def test_dropping_rows_keeps_the_levels_and_appending_adds_to_them():
    graph = graph_of("a[levels(town)] ~ N(0, 1); for i in 1:N { y[i] ~ N(a[town[i]], 1) }")
    table = one_sample(graph)
    fewer = bind(graph.model, table.take(graph.data, np.setdiff1d(np.arange(table.count), [1, 3])))
    assert fewer.quantities["a"].labels == (("a", "b", "c"),)
    assert fewer.data["y"].values.tolist() == [1.0, 0.5]
    more = appended(table, graph.data, datasets.load({"town": ["aa", "c"]}), 2, ())
    assert [more["town"].labels[int(code) - 1] for code in more["town"].values] == [*"babc", "aa", "c"]
    assert [u.variable.size for u in bind(graph.model, more).unknowns] == [4, 2]


def test_hidden_labels_are_still_levels():
    graph = graph_of("p[levels(town)] ~ Dirichlet(1); town ~ Categorical(p)")
    hidden = bind(graph.model, hiding(graph, ["town"]))
    assert not hidden.observations and hidden.quantities["p"].labels == (("a", "b", "c"),)


def test_pointwise_log_likelihoods_follow_the_observations_as_written():
    text = "m ~ N(0, 1); y ~ N(m, 2); for i in 1:2 { Y[i, :] ~ MVN([m, 0], cov = identity(2)) }; factor -m^4"
    graph = graph_of(text, {"y": [1, None, 3], "Y": [[1, 2], [3, 4]]})
    m = np.array([0.5, -1.0])
    values = {graph.unknowns[0].variable: m}
    normal = stats.norm.logpdf
    expected = np.transpose(
        [normal(1, m, 2), normal(3, m, 2), normal(1, m) + normal(2), normal(3, m) + normal(4), -(m**4)]
    )
    assert observation_names(graph) == ["y[1]", "y[3]", "Y[1,1]…Y[1,2]", "Y[2,1]…Y[2,2]", "factor 1"]
    assert pointwise_log_likelihood(graph, values, 2) == pytest.approx(expected)
    assert pointwise_log_likelihood(graph, values, 2, np.array([3, 0])) == pytest.approx(expected[:, [3, 0]])
    some = keeping(graph, np.array([0, 1, 1, 0, 0], bool))
    assert pointwise_log_likelihood(some, values, 2) == pytest.approx(expected[:, 1:3])

"""Properties of binding, over generated normal models and tables. NumPy gives their exact answers."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ppl

SEEDS = range(12)
# How the slope's input is written: in a statement over all rows, in a loop, and what `prepare` needs for it.
INPUTS = [
    ("x", "x[i]", "", lambda x, fitted: x),
    ("(x - mean(x))", "(x[i] - mean(x))", "", lambda x, fitted: x - fitted.mean()),
    ("z", "z[i]", "z = (x - mean(x)) / sd(x)", lambda x, fitted: (x - fitted.mean()) / fitted.std(ddof=1)),
    ("z", "z[i]", "top = max(x); z = x / top", lambda x, fitted: x / fitted.max()),
    ("z", "z[i]", "z = log(x) * length(x)", lambda x, fitted: np.log(x) * len(fitted)),
]


@dataclass
class Case:
    rows: pd.DataFrame
    groups: pd.DataFrame
    form: int
    loop: bool
    by_group: bool  # whether `u` is read in the effects' prior, or row by row

    @staticmethod
    def of(seed, equal_sizes=False):
        rng = np.random.default_rng(seed)
        labels = rng.permutation(["north", "east", "Zed", "bay", "o'k", "10a"])[: rng.integers(3, 7)]
        more = [] if equal_sizes else rng.choice(labels, rng.integers(2, 8))
        site = rng.permutation([*labels, *more])
        rows = pd.DataFrame(
            {"site": site, "x": rng.uniform(1, 5, len(site)), "y": rng.normal(0, 3, len(site))}
        )
        groups = pd.DataFrame({"site": labels, "u": rng.normal(size=len(labels))})
        return Case(rows, groups, seed % len(INPUTS), bool(seed % 2), bool(rng.integers(2)))

    @property
    def text(self):
        whole, single, prepared, _ = INPUTS[self.form]
        site = "site[i]" if self.loop else "site"
        mean = f"a[{site}] + b * {single if self.loop else whole}" + f" + c * u[{site}]" * (not self.by_group)
        outcome = f"for i in 1:length(y) {{ y[i] ~ N({mean}, 0.7) }}" if self.loop else f"y ~ N({mean}, 0.7)"
        effects = f"a[levels(site)] ~ N({'c * u' if self.by_group else 0}, 1.5)"
        return f"b ~ N(0, 2); c ~ N(0, 1); {effects}; {outcome}" + f"\nprepare {{ {prepared} }}" * bool(
            prepared
        )

    def run(self):
        return ppl.compile(self.text, [self.rows, self.groups]).run(seed=1)

    def design(self, rows):
        """For b, c and the effects less their prior means."""
        slope = INPUTS[self.form][3](rows.x.to_numpy(), self.rows.x.to_numpy())
        u = self.groups.set_index("site").u[rows.site].to_numpy()
        return np.column_stack([slope, u, rows.site.to_numpy()[:, None] == self.groups.site.to_numpy()])

    def truth(self):
        design, y = self.design(self.rows), self.rows.y.to_numpy()
        prior = np.diag([4, 1, *[2.25] * len(self.groups)])
        covariance = np.linalg.inv(np.linalg.inv(prior) + design.T @ design / 0.49)
        marginal = stats.multivariate_normal(cov=design @ prior @ design.T + 0.49 * np.eye(len(y)))
        return covariance @ design.T @ y / 0.49, covariance, marginal.logpdf(y)

    def check(self, posterior):
        (b, c, *effects), _, evidence = self.truth()
        means = effects + self.by_group * c * self.groups.u.to_numpy()
        expected = {"b": b, "c": c} | {f"a[{label}]": mean for label, mean in zip(self.groups.site, means)}
        summary = posterior.summary()
        assert {name: summary[name]["mean"] for name in expected} == pytest.approx(expected, abs=1e-8)
        assert posterior.log_evidence == pytest.approx(evidence, abs=1e-8)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("equal_sizes", [False, True])
def test_order_names_sizes_and_unused_columns_do_not_matter(seed, equal_sizes):
    case = Case.of(seed, equal_sizes)
    case.check(case.run())
    rows, groups = (
        own.sample(frac=1, random_state=seed).reset_index(drop=True) for own in (case.rows, case.groups)
    )
    case.check(replace(case, rows=rows, groups=groups).run())
    case.check(replace(case, rows=case.rows.assign(note="n/a", id=range(len(rows), 0, -1))).run())
    names = dict(zip(case.groups.site, "qzamkb"))
    renamed = replace(case, rows=rows.replace(names), groups=groups.replace(names))
    assert renamed.truth()[2] == pytest.approx(case.truth()[2])
    renamed.check(renamed.run())


@pytest.mark.parametrize("seed", SEEDS)
def test_an_update_or_other_data_equal_one_fit(seed):
    case = Case.of(seed)
    first = ~case.rows.site.duplicated()
    early = ppl.compile(case.text, [case.rows[first], case.groups])
    case.check(early.run(seed=1).update(case.rows[~first]))
    case.check(early.with_data(case.rows).run(seed=1))
    case.check(ppl.compile(case.text).with_data([case.rows, case.groups]).run(seed=1))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_prediction_at_fitted_rows_is_their_posterior_predictive(seed):
    case = Case.of(seed, equal_sizes=seed % 3 == 0)
    mean, covariance, _ = case.truth()
    posterior = case.run()
    for rows in (case.rows, case.rows[::-2]):
        design, found = case.design(rows), posterior.predict(rows[["site", "x"]]).to_dict()["variables"]
        sds = np.sqrt((design @ covariance * design).sum(axis=1) + 0.49)
        assert [own["mean"] for own in found.values()] == pytest.approx(design @ mean, abs=1e-8)
        assert [own["sd"] for own in found.values()] == pytest.approx(sds, abs=1e-8)


def test_a_saved_result_keeps_its_second_table(tmp_path):
    case = Case.of(2)
    first = ~case.rows.site.duplicated()
    replace(case, rows=case.rows[first]).run().save(tmp_path / "early.nc")
    case.check(ppl.load_result(tmp_path / "early.nc").update(case.rows[~first]))


def test_other_data_never_leave_a_column_of_the_old_table():
    case = Case.of(0)
    model = ppl.compile(case.text, [case.rows, case.groups])
    with pytest.raises(ppl.PplError, match="unknown-name"):
        model.with_data(case.rows[["site", "y"]])
    with pytest.raises(ppl.PplError, match="does not read `Y`"):
        model.with_data({"Y": case.rows.y.to_numpy()})
    doubled = replace(case, rows=case.rows.assign(y=2 * case.rows.y))
    doubled.check(model.with_data({"y": doubled.rows.y.to_numpy()}).run())


LINE = "a ~ Flat(); b ~ Flat(); mu = a + b * {}; y ~ N(mu, 1)"
RNG = np.random.default_rng(5)
X, Y = RNG.normal(3, 2, 12), RNG.normal(0, 1, 12)


@pytest.mark.parametrize("centred", ["(x - mean(x))", "z; prepare { z = x - mean(x) }"])
def test_a_bootstrap_of_a_prediction_does_not_depend_on_how_the_line_is_centred(centred):
    plain, other = (
        ppl.compile(LINE.format(term), {"x": X, "y": Y}).bootstrap(
            resamples=12, seed=3, query=["mu[2]", "mean(y)"]
        )
        for term in ("x", centred)
    )
    assert other["a"] == pytest.approx(other["mean(y)"], abs=1e-5)
    assert other["mean(y)"] == pytest.approx(plain["mean(y)"])
    assert other["mu[2]"] == pytest.approx(plain["a"] + plain["b"] * X[1], abs=1e-5)
    assert other["mu"] == pytest.approx(plain["mu"], abs=1e-5)


def test_samples_are_paired_by_their_table_and_not_by_their_length():
    text = "m ~ Flat(); d ~ Flat(); u ~ N(m, 1); v ~ N(m + d, 1)"
    data = {"u": X, "v": X + 1}
    paired, apart = (
        ppl.compile(text, own).bootstrap(resamples=400, seed=1) for own in (pd.DataFrame(data), data)
    )
    assert paired["d"] == pytest.approx(1, abs=1e-5)
    assert apart["d"].std() == pytest.approx(X.std() * np.sqrt(2 / len(X)), rel=4 / np.sqrt(2 * 400))


def test_a_group_that_is_drawn_twice_counts_as_two_beside_a_statistic():
    text = "a ~ Flat(); b ~ Flat(); e[levels(g)] ~ N(0, 1); y ~ N(a + e[g] + b * {}, 1)"
    data = {"x": X, "y": Y, "g": list("abcd") * 3}
    plain, centred = (
        ppl.compile(text.format(term), data).bootstrap(resamples=8, by="g", over=["a", "b"], seed=2)
        for term in ("x", "(x - mean(x))")
    )
    assert centred["b"] == pytest.approx(plain["b"], abs=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        "for t in 1:T {{ y[t] ~ N(a + b * (t{}), 1) }}| - T / 2",
        "y[2:T] ~ N(a + b * (x[1:(T - 1)]{}), 1)| - mean(x)",
        "y ~ N(a + b * (cumsum(x){}), 1)| - max(x)",
    ],
)
def test_a_resample_keeps_each_row_in_its_place(text):
    text, shift = text.split("|")
    plain, shifted = (
        ppl.compile("a ~ Flat(); b ~ Flat();" + text.format(own), {"x": X, "y": Y, "T": 12}).bootstrap(
            resamples=6, seed=1
        )
        for own in ("", shift)
    )
    assert shifted["b"] == pytest.approx(plain["b"], abs=1e-5)


META = "theta[levels(study)] ~ N(mu, 100); y ~ N(theta, s)"
STUDIES = pd.DataFrame({"study": ["c", "a", "b"], "y": [30.0, 10, 20], "s": 0.001, "mu": 0.0})


def test_one_row_a_study_in_every_binding():
    data = [STUDIES.drop(columns="mu"), {"mu": 0}]
    predicted = ppl.compile(META, data).run().predict(STUDIES[["study", "s"]][::-1]).to_dict()["variables"]
    assert [own["mean"] for own in predicted.values()] == pytest.approx([20, 10, 30], abs=1e-4)
    fake = ppl.compile(META, [STUDIES[["study", "s"]], {"mu": 0}]).simulate({"theta": [1, 2, 3]}, seed=1)
    assert fake["y"] == pytest.approx([3, 1, 2], abs=0.01)
    boot = ppl.compile(f"mu ~ Flat(); {META}", data[0]).bootstrap(resamples=6, seed=1, query="mu - mean(y)")
    assert boot["mu - mean(y)"] == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize("line", ["y ~ N(b * x, 1)", "for i in 1:12 { y[i] ~ N(b * x[i], 1) }"])
def test_two_tables_with_one_key_meet_by_it(line):
    tables = [pd.DataFrame({"id": range(12), "y": Y}), pd.DataFrame({"id": range(11, -1, -1), "x": X[::-1]})]
    assert ppl.compile(f"b ~ Flat(); {line}", tables).run().summary()["b"]["mean"] == pytest.approx(
        X @ Y / (X @ X)
    )


def test_numbered_groups_keep_their_numbers_and_their_table_can_be_replaced():
    rows, groups = (
        pd.DataFrame({"g": [2, 1, 3, 1], "y": 0.0}),
        pd.DataFrame({"g": [3, 1, 2], "u": [30.0, 10, 20]}),
    )
    model = ppl.compile("for j in 1:3 { a[j] ~ N(u[j], 1) }; y ~ N(a[g], 1)", [rows, groups])
    assert model.run().summary().mean == pytest.approx([10 / 3, 10, 15])
    assert model.with_data(groups.assign(u=-groups.u)).run().summary().mean == pytest.approx(
        [-10 / 3, -10, -15]
    )
    with pytest.raises(ppl.PplError, match="reads none of `obs`"):
        model.with_data({"obs": [1, 2]})


def test_other_data_keep_the_order_of_a_categorical():
    rows = pd.DataFrame({"g": pd.Categorical(["hi", "lo"], ["lo", "hi"], ordered=True), "y": [1.0, 2]})
    model = ppl.compile("m[levels(g)] ~ N([1, 2], 1); y ~ N(m[g], 1)", rows)
    assert model.with_data(rows.astype({"g": str})).run().summary().names == ["m[lo]", "m[hi]"]


def test_a_length_under_a_name_keeps_its_fitted_value_as_a_number():
    model = ppl.compile("b ~ Flat(); n = length(x); y[1:n] ~ N(b * (x - sum(x) / n), 1)", {"x": X, "y": Y})
    (found,) = model.run().predict({"x": [9.0]}).to_dict()["variables"].values()
    assert found["mean"] == pytest.approx(np.polyfit(X, Y, 1)[0] * (9 - X.mean()))


def test_a_bare_outcome_beside_unsorted_labels_is_pointed_out():
    assert [own.code for own in ppl.check(META, STUDIES.to_dict("list")).warnings] == ["unmatched-rows"]
    assert not ppl.check(META, STUDIES.sort_values("study").to_dict("list")).warnings

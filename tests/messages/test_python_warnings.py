"""What the command warns of, Python raises: once, and at the caller's line."""

import inspect
import pickle
import warnings

import pytest
from typer.testing import CliRunner

import ppl
from ppl.cli.main import app
from ppl.notebook.magic import run_cell

TEXT, DATA = "m ~ Normal(0, 5); y ~ StudentT(4, m, 1)", {"y": [0.3, 1.2, -0.4, 2.0, 0.9]}
SHORT = {"draws": 40, "warmup": 40, "seed": 1}
DROPS_A_ROW = "m ~ Normal(0, 5); for i in 1:4 { y[i] ~ Normal(m, 1) }"
AT_THE_BOUNDARY = "p ~ Beta(1, 1); y ~ Bernoulli(p)", {"y": [1, 1, 1, 1]}


def raised(call):
    """Under Python's default filter, which shows a warning only once for each line."""
    with warnings.catch_warnings(record=True, action="default") as caught:
        result = call()
    line = inspect.getsourcelines(call)[1]
    assert {(own.category, own.filename, own.lineno) for own in caught} <= {(ppl.PplWarning, __file__, line)}
    return result, [own.message.message for own in caught]


@pytest.fixture(scope="module")
def model():
    return ppl.compile(TEXT, DATA)


@pytest.fixture(scope="module")
def rough(model):
    return model.run(**SHORT)


@pytest.mark.parametrize(
    "call",
    [
        lambda model, rough: ppl.compile(DROPS_A_ROW, DATA),
        lambda model, rough: ppl.derive(DROPS_A_ROW, DATA),
        lambda model, rough: model.run(**SHORT),
        lambda model, rough: rough.update({"y": [0.5]}),
        lambda model, rough: model.evidence("harmonic", **SHORT),
        lambda model, rough: ppl.compare(model, loo="kfold", folds=2, **SHORT),
        lambda model, rough: ppl.compile(*AT_THE_BOUNDARY).fit(),
        lambda model, rough: ppl.compile(*AT_THE_BOUNDARY).bootstrap(resamples=20, seed=1),
        lambda model, rough: ppl.compile("s ~ Normal(1, 1); y ~ Normal(0, s)", DATA).explain(),
        lambda model, rough: ppl.compile("m ~ Normal(0, 1)").run(),
        lambda model, rough: run_cell("", DROPS_A_ROW, dict(DATA)),
    ],
)
def test_a_call_raises_the_warnings_of_its_result(call, model, rough):
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = call(model, rough)
    assert result.warnings and [own.message.message for own in caught] == result.warnings
    assert {(own.filename, own.lineno) for own in caught} == {(__file__, call.__code__.co_firstlineno)}


def test_each_bad_fit_on_one_line_warns(model, rough):
    assert raised(lambda: [model.run(**SHORT) for _ in range(3)])[1] == rough.warnings * 3


def test_nothing_is_raised_twice(rough):
    model, first = raised(lambda: ppl.compile(DROPS_A_ROW, DATA))
    posterior, second = raised(lambda: model.run())
    assert [own.code for own in first] == ["unused-data"] and posterior.warnings == first and not second
    assert not raised(lambda: (rough.summary(), rough["m"], rough.to_dict(), rough.ppc(), model.fit()))[1]
    assert rough.warnings[0].cause not in rough._repr_html_() and "warning" in rough._repr_html_()


def test_sound_calls_and_checks_are_quiet(model):
    assert not raised(lambda: model.run(seed=1).predict(rows=1))[1]
    assert not raised(lambda: ppl.compile("m ~ Normal(0, 1); y[1:3] ~ Normal(m, 1)").simulate())[1]
    findings, messages = raised(lambda: ppl.check(DROPS_A_ROW, DATA))
    assert findings.warnings and not messages


def test_saving_and_opening(rough, tmp_path):
    rough.save(tmp_path / "rough.nc")
    _, messages = raised(lambda: ppl.load_result(tmp_path / "rough.nc"))
    assert [own.cause for own in messages] == [own.cause for own in rough.warnings]
    flat = ppl.compile("m ~ Flat(); y ~ Normal(m, 1)", DATA).run()
    assert {own.code for own in raised(lambda: flat.save(tmp_path / "flat.nc"))[1]} == {"left-out"}
    fake = ppl.compile("m ~ Normal(0, s); y[1:3] ~ Normal(m, 1)", {"s": 2}).simulate()
    assert [own.code for own in raised(lambda: fake.save(tmp_path / "fake.csv"))[1]] == ["not-a-table"]


def test_as_an_error_it_has_the_command_s_text(model, rough):
    with warnings.catch_warnings(action="error"), pytest.raises(ppl.PplWarning) as caught:
        model.run(**SHORT)
    assert str(pickle.loads(pickle.dumps(caught.value))) == rough.warnings[0].render("warning")


@pytest.mark.parametrize("command", [["run"], ["check"], ["explain"], ["fit", "--credible"], ["ppc"]])
def test_the_command_prints_each_once(command, tmp_path):
    (path := tmp_path / "m.ppl").write_text(f"{DROPS_A_ROW}\ndata {{ y = {DATA['y']} }}")
    result, messages = raised(lambda: CliRunner().invoke(app, [*command, str(path)]))
    assert result.output.count("warning[unused-data]") == 1 and not messages

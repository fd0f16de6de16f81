"""`ppl run --watch`, with a user who acts each time that it has gone idle."""

import time
from types import SimpleNamespace

from typer.testing import CliRunner

from ppl.cli import watch
from ppl.cli.main import app


def test_each_save_runs_again_and_a_mistake_does_not_end_it(tmp_path, monkeypatch):
    model, data = tmp_path / "coin.ppl", tmp_path / "coin.json"
    model.write_text("theta ~ Beta(1, 1); y ~ Bin(10, theta)")
    data.write_text('{"y": 7}')

    def user():
        for act in (
            lambda: model.write_text("theta ~ Betta(2, 3); y ~ Bin(10, theta)"),
            model.unlink,
            lambda: model.write_text("theta ~ Beta(2, 3); y ~ Bin(10, theta)"),
            lambda: data.write_text('{"y": 10}'),
        ):
            yield from [None] * 3
            yield act()
        yield from [None] * 3
        raise KeyboardInterrupt

    turns = user()
    monkeypatch.setattr(watch, "time", SimpleNamespace(sleep=lambda _: next(turns), strftime=time.strftime))
    result = CliRunner().invoke(app, ["run", str(model), "--data", str(data), "--watch"])
    assert result.exit_code == 0
    shown = result.output.split("press Ctrl-C to stop")[:-1]
    expected = ["Beta(8, 4)", "unknown-distribution", "file-not-found", "Beta(9, 6)", "Beta(12, 3)"]
    for output, wanted in zip(shown, expected, strict=True):
        assert wanted in output


def test_a_wrong_option_ends_it():
    result = CliRunner().invoke(app, ["run", "coin.ppl", "--watch", "--interval", "2"])
    assert result.exception.message.code == "bad-option"

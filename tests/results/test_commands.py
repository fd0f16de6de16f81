"""The commands that take a saved result, and files that cannot be opened or written."""

import json
import subprocess
import sys

import h5py
import numpy as np
import pytest

import ppl
from ppl.cli.main import main
from ppl.infer.mcmc import chains
from ppl.io.saved import netcdf

LINE = "a ~ Normal(0, 2); b ~ Normal(0, 2); y ~ Poisson(exp(a + b * x))\n"
FLAT = "a ~ Normal(0, 2); y ~ Poisson(exp(a))\n"
DATA = "data { x = [-1, -1, 0, 0, 0, 1, 1, 1]; y = [1, 2, 3, 2, 4, 6, 5, 7] }"
SAMPLING = ("--seed", "1", "--chains", "2", "--draws", "300")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    for name, text in (("line", LINE), ("flat", FLAT)):
        (folder / f"{name}.ppl").write_text(text + DATA)
        ppl.load(folder / f"{name}.ppl").run(seed=1, chains=2, draws=300).save(folder / f"{name}-fit.nc")
    ppl.load(folder / "line.ppl").run("nuts", seed=1, chains=2, draws=300).save(folder / "nuts-fit.nc")
    return folder


@pytest.fixture
def command(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)

    def call(*words):
        monkeypatch.setattr(sys, "argv", ["ppl", *words])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *capsys.readouterr()

    return call


def forbid_sampling(monkeypatch):
    monkeypatch.setattr(chains.Sampler, "__init__", lambda *_: pytest.fail("it sampled"))


def test_summary_prints_what_run_printed(command, monkeypatch):
    views = [("--hdi", "--interval", "0.8", "--diagnose"), ("--json",)]
    for view in views:
        ran = command("run", "line.ppl", *SAMPLING, "--query", "exp(b)", *view, "--out", "again.nc")
        with monkeypatch.context() as patch:
            forbid_sampling(patch)
            assert command("summary", "again.nc", *view) == ran and ran[0] == 0


def test_summary_adds_queries_and_exports(command, folder):
    _, out, _ = command("summary", "line-fit.nc", "--query", "b > 0.5", "--json", "--out", "draws.csv")
    draws = np.loadtxt(folder / "draws.csv", delimiter=",", skiprows=1)
    assert json.loads(out)["variables"]["b > 0.5"]["mean"] == pytest.approx((draws[:, 3] > 0.5).mean())


@pytest.mark.parametrize("words", [("predict", "--new", "x=2"), ("ppc",)], ids=lambda words: words[0])
def test_predictions_are_those_of_the_run(words, command, monkeypatch):
    ran = command(words[0], "line.ppl", *words[1:], *SAMPLING, "--json")
    forbid_sampling(monkeypatch)
    assert command(words[0], "line-fit.nc", *words[1:], "--json") == ran and ran[0] == 0
    assert command(words[0], "line-fit.nc", *words[1:], "--json", "--seed", "2")[1] != ran[1]


def test_pictures_need_no_sampling(command, folder, monkeypatch):
    forbid_sampling(monkeypatch)
    assert command("plot", "flat-fit.nc", "--kind", "trace", "--out", "trace.svg")[0] == 0
    assert "<svg" in (folder / "trace.svg").read_text()
    assert command("report", "flat-fit.nc", "--query", "exp(a) - 1", "--out", "flat.html")[0] == 0
    assert "exp(a) - 1" in (folder / "flat.html").read_text()


def test_results_are_compared_under_their_own_names(command, monkeypatch):
    forbid_sampling(monkeypatch)
    status, out, _ = command(
        "compare", "line-fit.nc", "flat-fit.nc", "--refits", "0", "--seed", "1", "--json"
    )
    given = {name: ppl.load_result(f"{name}.nc") for name in ("line-fit", "flat-fit")}
    assert status == 0 and json.loads(out) == ppl.compare(given, refits=0, seed=1).to_dict()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("predict", "line-fit.nc", "--set", "x=2"), "`--set` does not apply to line-fit.nc"),
        (("report", "line-fit.nc", "--out", "r.html", "--draws", "1000"), "`--draws` does not apply"),
        (("compare", "line-fit.nc", "flat-fit.nc", "--data", "d.csv"), "`--data` does not apply"),
        (("run", "line.ppl", "--columns", "x"), "only in a whole result"),
        (("run", "line.ppl", "--columns", "xx", "--out", "x.nc"), "no column `xx`"),
        (("run", "line-fit.nc"), "is a saved result, and this command needs a model"),
        (("run", "line.ppl", "--out", "x.zarr"), "ends in .nc"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(words, cause, command):
    status, _, err = command(*words)
    assert status == 2 and cause in err


def test_an_unwritable_path_is_found_before_sampling(command, monkeypatch):
    forbid_sampling(monkeypatch)
    status, _, err = command("run", "line.ppl", "--out", "nowhere/x.nc")
    assert status == 1 and "unwritable-file" in err


def test_a_failed_save_leaves_the_old_file(folder, tmp_path, monkeypatch):
    def half_write(path, *_):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    (tmp_path / "x.nc").write_bytes(b"old")
    monkeypatch.setattr(netcdf, "write", half_write)
    with pytest.raises(ppl.PplError, match="No space left"):
        ppl.load_result(folder / "flat-fit.nc").save(tmp_path / "x.nc")
    assert [own.read_bytes() for own in tmp_path.iterdir()] == [b"old"]


def test_a_plain_install_saves_and_opens(tmp_path):
    script = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["arviz", "xarray", "pandas", "netCDF4"]))
        import ppl
        posterior = ppl.compile("p ~ Beta(1, 1); y ~ Bernoulli(p)", {"y": 1}).run()
        posterior.summary()
        assert "h5py" not in sys.modules
        posterior.save("x.nc")
        print(ppl.load_result("x.nc").summary()["p"]["distribution"])"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "Beta(2, 1)\n", done.stderr


def refusal(path):
    with pytest.raises(ppl.PplError) as error:
        ppl.load_result(path)
    return error.value.message.code


@pytest.fixture
def copy(folder, tmp_path):
    (tmp_path / "x.nc").write_bytes((folder / "nuts-fit.nc").read_bytes())
    return tmp_path / "x.nc"


def test_foreign_files_are_refused(folder, tmp_path):
    (tmp_path / "empty.nc").touch()
    with h5py.File(tmp_path / "other.nc", "w") as file:
        file["posterior/a"] = [1.0]
    for path in (tmp_path / "empty.nc", tmp_path / "other.nc", folder / "flat.ppl"):
        assert refusal(path) == "not-a-result"
    assert refusal(tmp_path / "absent.nc") == "file-not-found" and refusal(tmp_path) == "unreadable-file"


def test_a_newer_format_is_refused_whatever_its_layout(copy):
    with h5py.File(copy, "r+") as file:
        file.attrs["ppl_format"] = 3
        del file["ppl"]
    assert refusal(copy) == "newer-result"


@pytest.mark.parametrize("where", ["posterior/a", "ppl/record", "ppl/data_0", "sample_stats/n_steps"])
def test_a_changed_number_is_noticed(where, copy):
    with h5py.File(copy, "r+") as file:
        file[where][(1,) * file[where].ndim] += 1
    assert refusal(copy) == "damaged-result"


def test_damage_gives_an_error_or_the_right_draws(copy):
    whole, rng, refused = copy.read_bytes(), np.random.default_rng(0), 0
    right = ppl.load_result(copy)["a"]
    for cut in (20, len(whole) // 2, len(whole) - 1):
        copy.write_bytes(whole[:cut])
        assert refusal(copy) == "damaged-result"
    for start in rng.integers(8, len(whole) - 2000, 30):
        copy.write_bytes(whole[:start] + rng.bytes(2000) + whole[start + 2000 :])
        try:
            assert np.array_equal(ppl.load_result(copy)["a"], right)
        except ppl.PplError as error:
            refused += error.message.code == "damaged-result"
    assert refused

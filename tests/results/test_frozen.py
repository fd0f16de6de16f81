"""Files that an earlier release wrote still open whole. Never write those in format-*/ anew: add a folder.

Beside each is what `to_dict` gave before it was saved.
"""

import json
from pathlib import Path

import h5py
import pytest
from numpy.testing import assert_equal
from scipy import stats

import ppl

FOLDER = Path(__file__).parent / "format-1"


@pytest.mark.parametrize("name", ["sampled", "weighted", "exact", "../format-2/integrated"])
def test_it_reports_what_the_run_reported(name):
    then = json.loads((FOLDER / f"{name}.json").read_text(encoding="utf-8"))
    now = ppl.load_result(FOLDER / f"{name}.nc").to_dict()
    assert list(now["variables"]) == list(then["variables"])
    for element, figures in then.pop("variables").items():
        assert {key: now["variables"][element][key] for key in figures} == pytest.approx(figures)
    assert {key: now[key] for key in then} == then


def test_it_keeps_its_draws_statistics_data_and_settings(tmp_path):
    posterior = ppl.load_result(FOLDER / "sampled.nc")
    posterior.save(tmp_path / "again.nc", groups=[])
    with h5py.File(FOLDER / "sampled.nc") as then, h5py.File(tmp_path / "again.nc") as now:
        assert_equal(posterior["effect"], then["posterior/effect"][()])
        for group in ("posterior", "sample_stats", "observed_data", "constant_data"):
            for name, array in then[group].items():
                assert now[group][name][()].ravel().tolist() == pytest.approx(array[()].ravel().tolist())
        old, new = (json.loads(file["ppl/record"][()].tobytes()) for file in (then, now))
    assert new["model"] == old["model"] | {"edition": 1}
    assert new["settings"].items() >= old["settings"].items()


def test_an_exact_one_is_still_exact():
    exact = ppl.load_result(FOLDER / "exact.nc").distribution("theta")
    assert exact.cdf(0.5) == pytest.approx(stats.beta(9, 6).cdf(0.5))

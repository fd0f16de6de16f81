"""The files in edition-1/ were saved by release 0.1.0, which printed the figures beside them."""

import json
from pathlib import Path

import pytest
from scipy import stats

import ppl

FOLDER = Path(__file__).parent / "edition-1"
FIGURES = json.loads((FOLDER / "figures.json").read_text())


def figures(posterior):
    return {
        name: {key: row[key] for key in ("mean", "sd")}
        for name, row in posterior.to_dict()["variables"].items()
    }


@pytest.mark.parametrize("name", FIGURES)
def test_a_stored_model_keeps_its_meaning_also_when_saved_again(name, tmp_path):
    opened = ppl.load_result(FOLDER / f"{name}.nc")
    opened.save(tmp_path / "again.nc")
    for found in (figures(opened), figures(ppl.load_result(tmp_path / "again.nc"))):
        assert list(found) == list(FIGURES[name])
        for row, expected in FIGURES[name].items():
            assert found[row] == pytest.approx(expected, rel=1e-6), row


def test_new_rows_are_read_as_the_fitted_ones_were():
    updated = ppl.load_result(FOLDER / "square.nc").update({"y": 125})
    assert updated.distribution("mu").var() == pytest.approx(1 / (225.0**-2 + 2 * 100.0**-2))


def test_a_new_query_has_todays_meaning():
    text = "cdf(N(0, 3^2), 3)"
    found = figures(ppl.load_result(FOLDER / "square.nc", query=text))
    assert found[text]["mean"] == pytest.approx(stats.norm.cdf(1))

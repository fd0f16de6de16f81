"""A row that sums up others is refused, and one that happens to equal a sum is data."""

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from ppl.errors import PplError
from ppl.io.data import load


@pytest.fixture
def file(tmp_path):
    def file(rows):
        (tmp_path / "d.csv").write_text(rows.replace("/", "\n"), encoding="utf-8")
        return str(tmp_path / "d.csv")

    return file


@pytest.mark.parametrize(
    ("rows", "row"),
    [
        ("id,g,y/1,a,3/2,b,5/,Total,8", 4),
        ("y,g/3,a/5,b/8,Gesamt", 4),
        ("g,y/a,3/b,5/合計,8", 4),
        ("g,y/a,1/b,2/,3", 4),
        ("g,y/,9/a,1/b,2/c,6", 2),
        ("g,y/All,9/a,1/b,2/c,6", 2),
        ("g,y/a,12/b,30/c,25/d,41/Samtals,108", 6),
        ("year,y/2001,3/2002,5/2003,1/Samtals,9", 5),
        ("year,y/2001,3/2002,5/2003,1/,9", 5),
        ("g,y/a,3/a,5/b,1/b,2/Samtals,11", 6),
        ("g,y/North,120/South,85/East,40/West,65/Company,310", 6),
        ("g,y/UK,66/England,56/Scotland,5/Wales,3/NI,2", 2),
        ("g,y/England,56/Scotland,5/Wales,3/NI,2/UK,66", 6),
        ("year,y/2019,12/2020,15/2021,9/2019-21,36", 5),
        ("g,y/men,1234/women,1377/both,2611", 4),
        ("g,y/a,2/b,6/Mean,4", 4),
        ("g,y/a,2.31/b,6.17/Average,4.24", 4),
        ("y/12.3/4.56/7.1/23.96", 5),
        ("x,y/3,10/5,21/4,7/12,38", 5),
        ("g,y/a,1.26/b,2.31/c,4.12/,7.7", 5),
        ("g,y/a,33.3%/b,33.3%/c,33.3%/,100%", 5),
        ("g,n,y,rate/a,10,3,0.3/b,40,8,0.2/c,25,4,0.16/,75,15,0.2", 5),
        ("g,y/a,1/b,2/c,4/,2.33", 5),
        ("g,y/a,1/b,2/c,4/Moyenne,2.3", 5),
        ("g,y/a,1/b,2/c,4/,7/,2.33/Source: a survey,", 5),
        ("g,h,y/a,u,3/a,v,4/a,,7/b,u,2/b,v,9/b,,11", 4),
        ("g,h,y/a,u,3/a,v,4/a,,7/b,u,2/b,v,9/b,,11/,,18", 4),
        ("g,h,y/a,u,13/a,v,24/a,Samtals,37/b,u,12/b,v,9/b,Samtals,21", 4),
        ("g,y/a,3/a,4/Zwischensumme,7/b,2/b,8", 4),
    ],
)
def test_refused_until_called_data(file, rows, row):
    with pytest.raises(PplError, match=rf"(?s)total-row.*Row {row} .*:totals=none"):
        load(file(rows))
    assert len(load(file(rows) + ":totals=none")["y"].values) == rows.count("/")


@pytest.mark.parametrize(
    "rows",
    [
        "y/10/20/30",
        "y/0/1/0/2/3",
        "g,y/a,1/b,2/c,3",
        "x,y/1,12/2,19/3,31",
        "g,y/low,2/high,6/average,4",
        "g,y/baja,2/alta,6/media,4",
        "g,y/low,10/high,30/average,20",
        "g,y/a,1/b,2/c,4/d,7",
        "y/1/1/2/4/8/16",
        "x,y/1,2/2,4/3,NA",
        "x,z,y/-1,-1,3/1,-1,5/-1,1,4/1,1,8/0,0,5",
        "g,y/a,1/a,2/b,3/b,6",
        "g,y/a,1/b,2/c,4/,5",
        "t,g,y/1,a,4/2,b,1/3,c,5/1,a,2/2,b,2/3,c,7",
        "y,kind/190,Total/50,HDL/210,Total/60,HDL",
    ],
)
def test_coincidences_stay(file, rows):
    assert len(load(file(rows))["y"].values) == rows.count("/")


def test_random_tables_are_seldom_refused_and_their_totals_nearly_always():
    rng, refused = np.random.default_rng(1), {False: 0, True: 0}
    for _ in range(300):
        n = rng.integers(5, 40)
        columns = {"k": rng.poisson(3, n), "on": rng.integers(0, 2, n), "y": rng.normal(5, 3, n).round(1)}
        for total in refused:
            try:
                load(
                    pl.DataFrame({name: np.append(v, v.sum()) if total else v for name, v in columns.items()})
                )
            except PplError:
                refused[total] += 1
    assert refused[False] <= 1 and refused[True] >= 297


@pytest.mark.parametrize("law", [("poisson", 2), ("geometric", 0.1), ("lognormal", 2, 1)])
def test_ordinary_counts_are_seldom_refused(law):
    rng, refused = np.random.default_rng(1), 0
    for n in rng.integers(3, 10, 500):
        try:
            load(pl.DataFrame({"y": getattr(rng, law[0])(*law[1:], n).round()}))
        except PplError:
            refused += 1
    assert refused < 5


def test_frames_and_other_formats(tmp_path):
    frame = pd.DataFrame({"y": [1, 2, 3]}, index=["a", "b", "All"])
    flat, book = frame.reset_index(), openpyxl.Workbook()
    for row in [list(flat), *flat.values.tolist()]:
        book.active.append(row)
    book.save(tmp_path / "d.xlsx")
    frame.to_csv(tmp_path / "d.csv")
    frame.to_parquet(tmp_path / "d.parquet")
    flat.to_json(tmp_path / "d.json", orient="records")
    files = list(tmp_path.iterdir())
    for source in (frame, pl.from_pandas(flat), *files):
        with pytest.raises(PplError, match=r"total-row.*All"):
            load(source)
    for source in (dict(frame), *(f"{file}:totals=none" for file in files)):
        assert load(source)["y"].values.tolist() == [1, 2, 3]

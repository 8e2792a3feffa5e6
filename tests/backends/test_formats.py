"""Folders, headers, codes and other formats."""

import gzip

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pytest import approx

from pyglm import (
    GLMError,
    GLMWarning,
    files,
    glm,
)
from tests.tables import line

pytestmark = pytest.mark.filterwarnings(
    "ignore::pyglm.SeparationWarning", "ignore::pyglm.BoundaryWarning"
)


def test_a_parquet_folder_is_what_pyarrow_takes_it_to_be(tmp_path):
    data = line()
    (tmp_path / "_temporary").mkdir()
    data[:100].to_parquet(tmp_path / "a.parquet")
    data[100:].to_parquet(tmp_path / "000000_0")
    data[:50].to_parquet(tmp_path / "_temporary" / "a.parquet")
    assert glm("y ~ x", tmp_path).nobs == 400


def test_padded_partition_values(tmp_path):
    line().assign(month=[f"{i % 12 + 1:02}" for i in range(400)]).to_parquet(
        tmp_path, partition_cols=["month"]
    )
    assert glm("y ~ x + factor(month)", tmp_path).rank == 13


def test_rows_above_a_second_header_are_not_taken_for_a_title(tmp_path):
    lines = line(6000).to_csv(index=False).splitlines()
    (tmp_path / "a.csv").write_text(
        "\n".join([*lines[:2001], lines[0] + ",z", *(row + ",1" for row in lines[2001:])]) + "\n"
    )
    with pytest.raises(GLMError):
        glm("y ~ x", tmp_path / "a.csv")


def test_a_dash_among_amounts_is_not_dropped(tmp_path):
    """A spreadsheet's accounting format writes 0 so. It could also be a missing value: ask."""
    data = line()
    data.assign(y=["-" if v < 1 else f"{v:.2f}" for v in data.y]).to_csv(
        tmp_path / "a.csv", index=False
    )
    with pytest.raises(GLMError, match="'-'"):
        glm("y ~ x", tmp_path / "a.csv")


def test_postcodes_with_leading_zeros_get_no_slope(tmp_path):
    line().assign(zip=[f"{i % 4:05}" for i in range(400)]).to_csv(tmp_path / "a.csv", index=False)
    try:
        assert glm("y ~ zip", tmp_path / "a.csv").rank == 4
    except GLMError as error:
        assert "zip" in str(error)


def test_clock_times_keep_their_offset(tmp_path):
    when = pd.Series(pd.date_range("2020-01-01", periods=48, freq="h", tz="Asia/Tokyo"))
    pd.DataFrame({"when": when, "y": when.dt.hour}).to_csv(tmp_path / "a.csv", index=False)
    assert glm("y ~ when.dt.hour", tmp_path / "a.csv").coef.iloc[1] == approx(1)


def test_a_large_packed_file_is_read_like_the_plain_one(tmp_path):
    data = line(500_000).assign(x=lambda d: d.x.abs(), y=lambda d: d.y.abs())
    packed = gzip.compress(data.to_csv(index=False).encode(), 1)
    (tmp_path / "damaged.csv.gz").write_bytes(packed[:-8] + bytes(4) + packed[-4:])
    (tmp_path / "totals.csv.gz").write_bytes(
        gzip.compress(
            f"{data.to_csv(index=False)}{data.x.sum()},Total,{data.y.sum()}\n".encode(), 1
        )
    )
    with pytest.warns(GLMWarning, match="(?i)total"):
        assert glm("y ~ x", tmp_path / "totals.csv.gz").nobs == len(data)
    with pytest.raises(GLMError):
        glm("y ~ x", tmp_path / "damaged.csv.gz")


@pytest.mark.parametrize(
    "text",
    [
        "x y\n1 3\n2 5\n10 21\n",
        "   x    y\n   1    3\n   2    5\n  10   21\n",
        "X,Y\n1,3\n2,5\n10,21\n",
    ],
)
def test_textbook_files(tmp_path, text):
    (tmp_path / "table.dat").write_text(text)
    assert glm("y ~ x", tmp_path / "table.dat").coef.tolist() == approx([1, 2])


def test_a_first_row_of_numbers_is_not_a_header(tmp_path):
    (tmp_path / "rows.csv").write_text("6.5,40\n1.5,3\n2.5,5\n3.5,8\n4.5,9\n")
    with pytest.raises(GLMError, match="header"):
        glm("`40` ~ .", tmp_path / "rows.csv")


def test_a_stata_file(tmp_path):
    line().to_stata(tmp_path / "survey.dta", write_index=False)
    assert glm("y ~ x + g", tmp_path / "survey.dta").deviance == approx(
        glm("y ~ x + g", line()).deviance
    )


@pytest.mark.parametrize("suffix", ["xlsx", "dta", "sav", "xpt"])
def test_files_of_other_programs(suffix, tmp_path):
    data, path = line(), tmp_path / f"survey.{suffix}"
    data.loc[3, "x"], data.loc[5, "g"] = np.nan, ""
    if suffix == "xlsx":
        data.to_excel(path, index=False, startrow=2)
    elif suffix == "dta":
        data.to_stata(path, write_index=False)
    else:
        {"sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}[suffix](data, path)
    assert glm("y ~ x + g", path).coef.tolist() == approx(
        glm("y ~ x + g", data.drop(5)).coef.tolist()
    )
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(GLMError, match="cannot be read"):
        glm("y ~ x", path)


@pytest.mark.parametrize("sep", [",", "  "])
def test_names_for_a_file_without_a_header(sep, tmp_path):
    (tmp_path / "a.txt").write_text("1,3\n2,5\n10,21\n".replace(",", sep))
    fit = glm("y ~ x", files(tmp_path / "a.txt", names=["x", "y"]))
    assert (fit.nobs, *fit.coef) == approx((3, 1, 2))
    with pytest.raises(GLMError, match="has 1 names"):
        glm("y ~ 1", files(tmp_path / "a.txt", names=["y"]))


def test_a_short_line_of_spaced_text_shifts_nothing(tmp_path):
    (tmp_path / "a.txt").write_text("x z y\n1 2 3\n2  5\n3 4 9\n")
    with pytest.raises(GLMError, match="data row 2"):
        glm("y ~ x", tmp_path / "a.txt")
    assert glm("y ~ x", files(tmp_path / "a.txt", sep=" ")).nobs == 3


@pytest.mark.parametrize(
    ("mark", "name"), [("_delta_log/0.json", "Delta"), ("metadata/1.metadata.json", "Iceberg")]
)
def test_table_formats_are_refused(mark, name, tmp_path):
    (tmp_path / mark).parent.mkdir()
    (tmp_path / mark).touch()
    line().to_parquet(tmp_path / "a.parquet")
    for source in (tmp_path, tmp_path / "*.parquet"):
        with pytest.raises(GLMError, match=name):
            glm("y ~ x", source)


def test_summer_time(tmp_path):
    when = pd.Series(pd.date_range("2020-03-28", periods=72, freq="h", tz="Europe/Paris"))
    data, path = pd.DataFrame({"when": when, "y": when.dt.hour}), tmp_path / "a.csv"
    data.to_csv(path, index=False)
    assert glm("y ~ when", path).deviance == approx(glm("y ~ when", data).deviance)
    with pytest.raises(GLMError, match="tz="):
        glm("y ~ when.dt.hour", path)
    assert glm("y ~ when.dt.hour", files(path, tz="Europe/Paris")).coef.iloc[1] == approx(1)


def test_padded_numbers_can_be_either(tmp_path):
    line().assign(zip=[f"{i % 4:05}" for i in range(400)]).to_csv(
        path := tmp_path / "a.csv", index=False
    )
    assert [glm(f"y ~ {f}(zip)", path).rank for f in ("factor", "as.numeric")] == [4, 2]


def test_letter_case_does_not_put_the_response_in_a_dot(tmp_path):
    line().rename(columns=str.upper).to_csv(path := tmp_path / "a.csv", index=False)
    fit = glm("y ~ .", path)
    assert list(fit.coef.index) == ["(Intercept)", "X", "Gb", "Gc"]
    assert fit.vcov(cluster="g").equals(fit.vcov(cluster="G"))

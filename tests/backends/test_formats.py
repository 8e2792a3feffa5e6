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
from pyglm.io import delimited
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


@pytest.fixture
def write(tmp_path):
    def written(text, name="a.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return written


def read(path, **options):
    return pd.concat(files(path, **options).frames())


@pytest.mark.parametrize(
    ("first", "last"), [("1", "0.5"), ("1", "05"), ("05", "1"), ("007", "0.5"), ("0.5", "007")]
)
@pytest.mark.parametrize("repeats", [10, 20_000])
def test_stray_zeros_leave_amounts_numbers(first, last, repeats, write, monkeypatch):
    monkeypatch.setattr(delimited, "_BATCH", 2**14)
    path = write(f"y,x\n1,{first}\n" + "1,1\n2,2\n3,3\n" * repeats + f"1,{last}\n")
    assert glm("y ~ x", path).coef.to_dict() == approx(
        glm("y ~ x", pd.read_csv(path)).coef.to_dict()
    )


@pytest.mark.parametrize("repeats", [10, 30_000])
@pytest.mark.parametrize("late", [False, True])
def test_codes_are_codes_wherever_their_zeros_appear(repeats, late, write, monkeypatch):
    monkeypatch.setattr(delimited, "_BATCH", 2**14)
    rows = ["1,02134\n2,NaN\n", "2,10001\n4,10001\n" * repeats][:: -1 if late else 1]
    several = [write("y,zip\n" + text, f"{i}.csv") for i, text in enumerate(rows)]
    for source in (write("y,zip\n" + "".join(rows)), several):
        fit = glm("y ~ 0 + factor(zip)", source)
        assert fit.coef.to_dict() == approx({"factor(zip)02134": 1, "factor(zip)10001": 3})
        with pytest.raises(GLMError, match="leading zeros, such as '02134'"):
            glm("y ~ zip", source)


def test_padded_months_are_numbers(write):
    path = write("m,y\n01,1\n02,2\n11,11\n12,12\n")
    assert glm("y ~ 1", path, subset="m != 1").nobs == 3
    assert glm("y ~ I(m %in% c(1, 2, 12))", path).fitted.tolist() == approx([5, 5, 11, 5])
    for term in ("factor(m)", "factor(m, levels = 1:12)"):
        fit = glm(f"y ~ {term}", path)
        assert fit.predict(pd.read_csv(path)).tolist() == approx([1, 2, 11, 12])


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("c\nvery low\nvery high\n", "a.csv"),
        ("c\nvery low\nvery high\n", "a.txt"),
        ("c\nNew York\nSan Jose\n", "a.csv"),
        ("home city\nNew York\nSan Jose\n", "a.csv"),
        ("age group\n18 to 24\n25 to 34\n", "a.csv"),
    ],
)
def test_one_column_of_phrases(text, name, write):
    assert read(write(text, name)).to_csv(index=False, lineterminator="\n") == text


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_value_labels(suffix, tmp_path):
    path, ages = tmp_path / f"a.{suffix}", np.arange(20.0, 60)
    data = pd.DataFrame({"y": ages % 7, "age": ages, "asked": ages, "sex": ages % 2})
    data.loc[0, "asked"], data.loc[1, "sex"] = 99, np.nan
    labels = {"age": {99: "refused"}, "asked": {99: "refused"}, "sex": {0: "male", 1: "female"}}
    if suffix == "dta":
        data.to_stata(path, write_index=False, value_labels=labels)
    else:
        pyreadstat.write_sav(data, path, variable_value_labels=labels)
    fit = glm("y ~ age + sex", path)
    assert list(fit.coef.index) == ["(Intercept)", "age", "sexfemale"]
    assert fit.coef.tolist() == approx(glm("y ~ age + sex", data).coef.tolist())
    with pytest.raises(GLMError, match=r"'refused'.*na="):
        glm("y ~ asked", path)
    for na in (99, "refused", ["refused", 99]):
        found = glm("y ~ asked", files(path, na=na)).coef
        assert found.to_dict() == approx(glm("y ~ asked", data[1:]).coef.to_dict())


@pytest.mark.parametrize("gap", ["", "\n"])
@pytest.mark.parametrize("rows", ["a,b\n" * 20, "a,b\nc,d\n", "a,b\n"])
def test_rows_of_text_are_not_taken_for_a_title(rows, gap, write):
    with pytest.raises(GLMError, match="look like data"):
        read(write(f"y,g\n{rows}{gap}y,g,h\n" + "a,b,c\n" * 50))


@pytest.mark.parametrize("pad", ["", ",,"])
def test_notes_above_the_header(pad, write):
    table = "y,x,g,h\n1,2,a,u\n2,3,b,u\n3,5,a,v\n4,4,b,v\n"
    path = write(f"Report date,2024-01-01{pad}\nRows,4{pad}\n\n{table}")
    assert read(path).to_csv(index=False, lineterminator="\n") == table


def test_row_names_must_be_unique(write):
    assert read(write("x y\na 1 3\nb 2 5\n", "a.txt")).to_numpy().tolist() == [[1, 3], [2, 5]]
    for text in ("x y\n1 1 3\n2 2 5\n1 4 4\n", '"x","y"\n"a",1,3\n"b",2,5\n"a",4,4\n'):
        with pytest.raises(GLMError, match="cannot be row names"):
            read(write(text, "a.txt"))


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
def test_spaced_text_with_decimal_commas(name, write):
    found = read(write("x y\n1,5 2,25\n2,5 3,5\n", name), decimal=",")
    assert found.to_dict("list") == {"x": [1.5, 2.5], "y": [2.25, 3.5]}


@pytest.mark.parametrize("suffix", ["csv", "parquet", "dta"])
def test_missing_value_codes_in_every_format(suffix, tmp_path):
    columns = {"x": [1.5, -999, 2], "n": [-999, 1, 2], "g": ["a", "b", "lost"]}
    data, path = pd.DataFrame(columns).assign(f=np.float32([1, 2, -9.9])), tmp_path / f"a.{suffix}"
    if suffix == "dta":
        data.to_stata(path, write_index=False)
    else:
        getattr(data, f"to_{suffix}")(path, index=False)
    found = read(path, na=[-999, -9.9, "lost"])
    assert np.argwhere(found.isna()).tolist() == [[0, 1], [1, 0], [2, 2], [2, 3]]


def test_a_missing_value_code_leaves_long_integers_exact(tmp_path):
    pd.DataFrame({"id": [2**60 + 1, -999]}).to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet", na=-999)["id"].tolist() == [2**60 + 1, None]


def test_levels_that_differ_only_in_spaces(write):
    fit = glm("y ~ g", {"y": [1, 2, 1, 2], "g": ["a ", "a"] * 2})
    assert fit.predict(write("g,x\na ,1\na,1\n")).tolist() == approx([1, 2])


def test_a_padded_code_equals_its_number(write):
    path = write("m,y\n001,1\n002,2\n011,11\n112,12\n")
    assert [glm("y ~ 1", path, subset=f"m != {m}").nobs for m in ("1", "'001'")] == [3, 3]
    assert glm("y ~ I(m %in% c(1, 2, 112))", path).fitted.tolist() == approx([5, 5, 11, 5])
    for term in ("factor(m)", "factor(m, levels = 1:112)"):
        fit = glm(f"y ~ {term}", path)
        assert fit.predict(pd.read_csv(path)).tolist() == approx([1, 2, 11, 12])

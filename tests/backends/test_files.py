"""Files give the clean result, or a message that names the cause."""

import bz2
import csv
import gzip
import lzma
import os
import pickle
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pyglm import GLMError, GLMWarning, glm
from pyglm.io import delimited, plain_text
from pyglm.io.files import files

FORMULA = "cost ~ ns(x, 3) + z + zone + gappy + urban + day + factor(year) + lapsed"
CLEAN = "y,x,g\n1.5,1,a\n2.5,,b\n3.25,3,é\n4,4,\n"
TABLE = pd.DataFrame({"y": [1.5, 2.5, 3.25, 4], "x": [1, None, 3, 4], "g": ["a", "b", "é", None]})


@pytest.fixture
def write(tmp_path):
    def written(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return written


def read(path, **options):
    return pd.concat(files(path, **options).frames())


def assert_is_table(found):
    assert found.to_csv() == TABLE.to_csv()


@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet"])
def test_several_files(suffix, policies, assert_same, tmp_path):
    for number, start in enumerate(range(0, 3000, 1100), 9):  # 9 comes before 10
        rows, path = policies[start : start + 1100], tmp_path / f"part{number}.{suffix}"
        rows.to_parquet(path) if suffix == "parquet" else rows.to_csv(path, index=False)
    fit, expected = glm(FORMULA, tmp_path / f"*.{suffix}"), glm(FORMULA, policies)
    assert_same(fit, expected)
    pd.testing.assert_series_equal(fit.residuals(), expected.residuals())
    found = fit.predict([str(path)], se_fit=True)
    np.testing.assert_allclose(found, expected.predict(rows, se_fit=True), rtol=1e-8)


def test_a_small_file_serves_everything_that_a_frame_does(policies, assert_same, write):
    path = write(policies.to_csv(index=False))
    fit, expected = (glm("cost ~ x.rank() + zone", data) for data in (path, policies))
    assert_same(fit.update(". ~ . + kind"), expected.update(". ~ . + kind"))
    pd.testing.assert_frame_equal(fit.vcov(cluster="firm"), expected.vcov(cluster="firm"))
    with pytest.raises(GLMError, match="pickled fit keeps only"):
        pickle.loads(pickle.dumps(fit)).update(". ~ . + urban")
    write(policies[1:].to_csv(index=False))
    with pytest.raises(GLMError, match="has changed"):
        fit.update(". ~ . + urban")


def test_a_folder_of_parquet_keeps_categories_and_partitions(policies, assert_same, tmp_path):
    data = policies.astype({"kind": pd.CategoricalDtype(["c", "a", "B"])})
    data.sample(frac=1, random_state=0).to_parquet(tmp_path, partition_cols=["zone"])
    assert set(files(tmp_path).columns) == set(data.columns)
    assert_same(glm("cost ~ kind + zone", tmp_path), glm("cost ~ kind + zone", data))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.replace(",", ";"), {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", " , "), {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace("\n", "\n\n,,\n"), {}),
        (CLEAN.replace("a\n", "a\r\n  \n"), {}),
        (CLEAN.replace("é", "e\N{COMBINING ACUTE ACCENT}"), {}),
        ("Claims in 2024\n\n" + CLEAN, {}),
        ("\nClaims in 2024,,\n\n,,\n\n" + CLEAN, {}),
        ("a,b,c\n" + CLEAN, {"skip": 1}),
        (CLEAN.replace(",,", ",n.a.,").replace(",\n", ",N/A\n"), {}),
        (CLEAN.replace(",,", ",-999,"), {"na": -999}),
        (CLEAN.replace(",", ";").replace(".", ","), {"decimal": ","}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
def test_dialects(content, options, write):
    assert_is_table(read(write(content), **options))


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zst", lambda text: pa.compress(text, "zstd", asbytes=True)),
    ],
)
def test_compression(suffix, pack, write, monkeypatch):
    monkeypatch.setattr(plain_text, "_COPIED_BYTES", 0)
    assert_is_table(read(write(pack(CLEAN.encode()), f"data.csv.{suffix}")))
    packed = pack("\n".join(map(str, range(60_000))).encode())
    with pytest.raises(GLMError, match="cut short"):
        read(write(packed[: len(packed) * 4 // 5], f"cut.csv.{suffix}"))


def test_cells_that_duckdb_would_misread(write, monkeypatch):
    monkeypatch.setattr(delimited, "_BATCH", 2048)
    start = "n,answer,tag,id,late\n" + f"1,no,#a,{2**60},\n" * 25_000
    last = read(write(start + f'1.5,yes,"b, ""c""",{2**60 + 1},7\n')).iloc[-1]
    assert last.tolist() == [1.5, "yes", 'b, "c"', 2**60 + 1, 7]
    with pytest.raises(GLMError, match=r"'n' holds 'oops' in data row 25,001 .* na='oops'"):
        read(write(start + "oops,yes,b,1,\n"))
    decimals = "x\n" + "".join(f"{i}.5\n" for i in range(300_000))
    found = read(write(decimals + "NA\n\N{MINUS SIGN}2\n"))["x"]
    np.testing.assert_array_equal(found, [*np.arange(300_000) + 0.5, np.nan, -2])
    with pytest.raises(GLMError, match="Line: 25002"):
        read(write(start + "1,yes"))


def test_options_for_labels_dates_and_thousands(write):
    path = write("code;country;day;sum\n007;NA;01/02/2024;1.234,5\n010;None;03/04/2024;7\n")
    options = {"date_format": "%d/%m/%Y", "decimal": ",", "thousands": "."}
    found = read(path, text=["code", "country"], **options)
    assert found.iloc[0].tolist() == ["007", "NA", pd.Timestamp("2024-02-01"), 1234.5]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("y;x\n1,5;1\n2,5;2\n", {}, "'y' holds '1,5'.*decimal=','"),
        ("y;x\n1,5;1\n2.500;2\n", {"decimal": ","}, "'y' holds '2.500'.*thousands="),
        ("y,x\n" + "1,0\n2,1\n" * 9 + "3,l\n", {}, "'x' holds 'l' in data row 19"),
        ("y,x\n1,01/02/2024\n2,03/04/2024\n", {}, "date_format="),
        (CLEAN.encode("cp1252"), {}, "encoding='cp1252'"),
        (CLEAN + "5", {}, "cut short"),
        ("y,x,x\n1,2,3\n", {}, "Several columns are named 'x'"),
        ("y,x\n1,(0.5)\n2,0.7\n3,(0.2)\n", {}, "'x' holds '.0.5.'"),
        ("y,x\n1,9 Sep 2024\n2,10 Sep 2024\n", {}, "date_format="),
        ("y,x\n1,9 Sep 2024 10:30\n", {}, "date_format='%d %b %Y %H:%M'"),
        ("y,x\n1,09-Sep-24\n2,10-Sep-24\n", {}, "date_format="),
        ("y,x\n1,09SEP2024\n2,10SEP2024\n", {}, "date_format="),
        ("y,x\n1,9/13/2024 1:05 PM\n2,9/14/2024 2:05 PM\n", {}, "date_format="),
        ("y,x\n" + "".join(f"1,2024-01-{d}\n2,soon\n" for d in range(10, 30)), {}, "na='soon'"),
        (CLEAN, {"date_format": "%Q"}, "is no layout"),
        ("y;x\n1;1,5\n2;2,25\n", {"thousands": ","}, "'x' holds '1,5'"),
        ("y;x\n1;1.000\n2;0.125\n", {"thousands": ".", "decimal": ","}, "'x' holds '0.125'"),
        ("y;x\n1;1'000\n2;2'500\n", {}, "thousands="),
        ("y;x\n1;1\u202f000\n2;2\u202f500\n", {}, "thousands=' '"),
        ("y,x\n", {}, "the data has none"),
        ("", {}, "is empty"),
        (TABLE.to_parquet()[:-9], {}, "cut short"),
        (CLEAN, {"encoding": "klingon"}, "is not known"),
        (CLEAN, {"thousands": "."}, "one mark of its own"),
    ],
    ids=range(24),
)
def test_refusals(content, options, message, write):
    with pytest.raises(GLMError, match=message):
        glm("y ~ x", files(write(content), **options))


def test_new_rows_whose_labels_look_like_numbers(write):
    fit = glm("y ~ factor(zip)", {"zip": ["01", "1", "x"] * 2, "y": [1, 2, 3] * 2})
    np.testing.assert_allclose(fit.predict(write("zip,other\n1,a\n01,b\nNA,c\n")), [2, 1, np.nan])


@pytest.mark.parametrize(
    ("cell", "mark"),
    [("1\xa0234\u202f567.5", " "), ("1\u2019234'567.5", "'"), ("12,34,567.5", ",")],
)
def test_marks_between_thousands(cell, mark, write):
    found = read(write(f"y;x\n1;{cell}\n2;-1{mark}000\n3;7\n"), thousands=mark)
    assert found["x"].tolist() == [1234567.5, -1000, 7]


def test_points_that_could_mark_thousands(write):
    path = write("y;x\n0.125;19.000\n1.250;NA\n2.500;950\n")
    with pytest.raises(GLMError, match=r"'x' holds '19\.000'.*could mark thousands"):
        read(path)
    assert read(path, decimal=".")["x"].max() == 950
    assert next(files(path, decimal=",", thousands=".").frames(["x"]))["x"].max() == 19_000
    assert read(write("y,x\n1,19.000\n"))["x"].tolist() == [19]


def test_labels_that_look_the_same_are_one(write):
    path = write("y,g\n1,New York\n3,New\xa0York\n5, Rome\n")
    assert read(path)["g"].tolist() == ["New York", "New York", "Rome"]
    assert read(path, text="g")["g"].tolist() == ["New York", "New\xa0York", "Rome"]
    fit = glm("y ~ g", {"y": [1, 3, 5], "g": ["New\xa0York", "New\xa0York", " Rome"]})
    np.testing.assert_allclose(fit.predict(path), [2, 2, 5])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_names_that_differ_only_in_case(suffix, write):
    data = pd.DataFrame({"n": [1, 2], "N": [3.5, 4.5], "N_1": [5, 6]})
    path = write(data.to_csv(index=False) if suffix == "csv" else data.to_parquet(), f"a.{suffix}")
    pd.testing.assert_frame_equal(read(path), data)


@pytest.mark.parametrize("term", ["wait", "band", "size"])
def test_parquet_keeps_durations_and_factors(term, assert_same, tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.normal(size=60), "band": pd.Categorical([3, 1, 20] * 20)})
    data["wait"] = pd.to_timedelta(rng.integers(1, 99, 60), "h")
    table = pa.table(data).append_column("size", pa.array(["S", "M", "L"] * 20).dictionary_encode())
    pq.write_table(table, tmp_path / "data.parquet")
    expected = glm(f"y ~ {term}", data.assign(size=table["size"].to_pandas()))
    assert_same(glm(f"y ~ {term}", tmp_path / "data.parquet"), expected)


def test_files_must_agree(write):
    first = write(CLEAN)
    assert_is_table(read([first, write("g;y;x\nc;1;2\n", "other.csv")])[:4])
    with pytest.raises(GLMError, match=r"'x' holds numbers.*labels in .*other\.csv"):
        glm("y ~ x", [first, write("y,x\n1,low\n", "other.csv")])
    with pytest.raises(GLMError, match=r"other\.csv .* no column 'x'"):
        glm("y ~ x", [first, write("y,z\n1,2\n", "other.csv")])


def test_only_the_columns_used_are_read(write):
    assert glm("y ~ 1", write("y;x\n1;1,5\n3;2,5\n")).coef.iloc[0] == pytest.approx(2)


def test_names_stay_text(write):
    name = "x\"); DROP TABLE t; --'"
    write("y,other\n1,2\n", "it's 1.csv")
    path = write(
        pd.DataFrame({"y": [1, 3, 5], name: [0, 1, 2]}).to_csv(index=False), "it's [1].csv"
    )
    np.testing.assert_allclose(glm(f"y ~ `{name}`", path).coef, [1, 2])


def test_only_local_files(tmp_path):
    with pytest.raises(GLMError, match="not a local file"):
        files((tmp_path / "data.csv").as_uri())
    with pytest.raises(GLMError, match="There is no file"):
        files(tmp_path / "*.csv")


def test_a_file_that_changes_while_it_is_read(write):
    path = write(CLEAN)
    batches = files(path).parts(["y"])
    next(batches)
    os.utime(path, (0, 0))
    with pytest.raises(GLMError, match="changed while"):
        list(batches)


@pytest.fixture
def sales():
    rng = np.random.default_rng(3)
    numbers = {"x": rng.integers(1, 90, 80), "y": rng.gamma(2, 30, 80).round(2)}
    return pd.DataFrame({"shop": rng.choice(["North", "South"], 80), **numbers})


@pytest.mark.parametrize("rows", [8, 80])
@pytest.mark.parametrize(
    ("columns", "footer"),
    [
        ("shop x y", "Total,{x},{y}\n"),
        ("shop x y", ",,\nGrand total:,41.5,{y}\n,,\n"),
        ("shop x y", ",{x},{y}"),
        ("x y", "TOTAL,{y}\r\n"),
        ("x y", "{x},{y}\n"),
    ],
)
def test_a_row_of_totals_is_left_out(columns, footer, rows, sales, write):
    data = sales[columns.split()][:rows]
    text = data.to_csv(index=False) + footer.format(x=data["x"].sum(), y=round(data["y"].sum(), 2))
    european = text.replace(",", ";").replace(".", ",")
    for source in (files(write(text)), files(write(european, "eu.csv"), decimal=",")):
        with pytest.warns(GLMWarning, match="holds the totals"):
            fit = glm("y ~ x", source)
        np.testing.assert_allclose(fit.coef, glm("y ~ x", data).coef)


@pytest.mark.parametrize(
    "text",
    [
        "firm,x,y\nBP,1,5\nShell,4,2\nTotal,3,6\n",
        "x,y\n1,1\n2,2\n3,3\n",
        "x,y\n" + "".join(f"{i},{2**i}\n" for i in (0, *range(40))),
        "x,y\n" + "0,0\n" * 40,
    ],
    ids=range(4),
)
def test_a_last_row_that_is_data_stays(text, write):
    assert len(read(write(text))) == text.count("\n") - 1


@pytest.mark.parametrize(("last", "lost"), [("shop", 2), ("shop", 5), ("y", 1), ("y", 3)])
def test_a_cut_in_the_last_field_is_pointed_out(last, lost, sales, write):
    text = sales[["x", last]].to_csv(index=False, float_format="%.2f").rstrip()
    assert len(read(write(text))) == 80
    with pytest.warns(GLMWarning, match=f"may be cut short.*'{last}'"):
        read(write(text[:-lost]))
    assert glm("x ~ 1", write(text[:-lost])).nobs == 80


@pytest.mark.parametrize("columns", [["y"], ["shop", "x", "y"]])
@pytest.mark.parametrize("sep", [" ", "\t", ","])
def test_the_row_names_of_r_are_no_column(sep, columns, sales, write):
    data = sales[columns]
    lines = data.set_axis(map(str, range(1, 81))).to_csv(sep=sep, quoting=csv.QUOTE_NONNUMERIC)
    if (sep, len(columns)) != (" ", 1):
        assert read(write(lines[3:])).to_csv() == data.to_csv()
    assert read(write(lines[3:]), sep=sep).to_csv() == data.to_csv()


@pytest.mark.parametrize("end", [",ok", ", "])
def test_an_extra_field_shifts_no_column(end, sales, write):
    header, *lines = sales.to_csv(index=False).splitlines()
    with pytest.raises(GLMError, match="header has 3 names, but its rows have 4 fields"):
        read(write("\n".join([header, *(line + end for line in lines)])))


def test_the_index_of_pandas_is_no_predictor(sales, write):
    assert list(glm("y ~ .", write(sales.to_csv())).coef.index) == ["(Intercept)", "shopSouth", "x"]


def test_a_row_that_adds_up_by_chance_stays(write):
    path = write("type,stage,cases\nAML,0,40\nCML,1,9\nCLL,1,7\nALL,2,22\n")
    with pytest.warns(GLMWarning, match="may hold totals"):
        assert glm("cases ~ stage", path, "poisson").nobs == 4


@pytest.mark.parametrize(
    ("term", "options"),
    [
        ("end", {"use_deprecated_int96_timestamps": True}),
        ("g", {"use_dictionary": False, "column_encoding": {"g": "DELTA_BYTE_ARRAY"}}),
        ("month", {}),
        ("factor(month)", {}),
    ],
)
def test_parquet_as_warehouses_and_pandas_write_it(term, options, tmp_path):
    ends = np.array(["2020-12-31", "2021-12-31", "9999-12-31"] * 2, "M8[us]")
    months = pd.PeriodIndex(["2020-01", "2020-02"] * 3, freq="M")
    data = pd.DataFrame({"end": ends, "g": [*"abcabc"], "month": months, "y": [1, 2, 8, 3, 2, 9]})
    data.to_parquet(tmp_path / "data.parquet", row_group_size=4, **options)
    found, expected = (glm(f"y ~ {term}", d).coef for d in (tmp_path / "data.parquet", data))
    pd.testing.assert_series_equal(found, expected)


@pytest.mark.parametrize("respelt", ["NORTH", "North.", "\uff2eorth"])
def test_a_label_in_two_spellings_is_pointed_out(respelt, write):
    path = write(f"shop,gene,y\nNorth,Aa,1\nSouth,AA,2\n{respelt},aa,4\n")
    with pytest.warns(GLMWarning, match=f"'shop' holds both 'North' and '{respelt}'"):
        assert read(path)["shop"].nunique() == 3
    with warnings.catch_warnings(action="error"):
        assert read(path, text=["shop"])["gene"].nunique() == 3


def test_a_title_is_not_taken_for_the_header_of_r(write):
    for text in ("Sales,net\nshop,x,y\n", "Sales, net\nshop,2023,2024\n"):
        assert read(write(text + "a,1,2\nb,3,5\nc,4,4\n")).columns[0] == "shop"


def test_a_separator_that_ends_each_line_makes_no_column(write):
    assert_is_table(read(write(CLEAN.replace("\n", ",\n"))))


def test_serial_dates(write):
    path = write("start_date,income,update\n45292,45292,45292\n45293.5,45000,45300\n,44000,45301\n")
    with pytest.warns(GLMWarning, match="'start_date'.*date_format='serial'"):
        assert read(path)["start_date"][0] == 45292
    found = read(path, date_format="serial")
    assert found.iloc[1].tolist() == [pd.Timestamp("2024-01-02 12:00"), 45000, 45300]


def test_what_folders_and_unusual_types_say(tmp_path):
    columns = {"a.b": [Decimal("1.5"), None], "raw": [b"u", b"v"], "none": [None, None]}
    for folder in ("year=2023/day=2024-01-02/town=New%20York", "year=9/day=2024-01-03/town=01"):
        (tmp_path / folder).mkdir(parents=True)
        pq.write_table(pa.table(columns), tmp_path / folder / "rows.parquet")
    found = read(tmp_path).drop(columns="none").iloc[2].tolist()
    assert found == [1.5, "u", pd.Timestamp("2024-01-02"), "New York", 2023]
    assert glm("year ~ 1", tmp_path).coef.iloc[0] == pytest.approx(1016)

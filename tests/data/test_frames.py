"""Frames as users have them give the clean frame's result."""

from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from pyglm import GLMError, glm, model_matrix, poisson

FORMULA = "y ~ x + g + l + factor(k) + I(x > 2)"


@pytest.fixture(params=[False, True], ids=["complete", "gaps"])
def clean(request):
    rng, n = np.random.default_rng(1), 90
    data = pd.DataFrame(
        {
            "x": rng.integers(0, 40, n) / 8,
            "k": rng.choice([1, 2, 100_000], n),
            "g": rng.choice(["b", "B", "a"], n).astype(object),
            "l": rng.random(n) < 0.5,
            "y": rng.poisson(4, n),
        }
    )
    if request.param:
        for row, name in enumerate(data):
            data[name] = data[name].where(data.index != 7 * row, None if name in "gl" else np.nan)
    return data


def arrow_typed(data):
    pytest.importorskip("pyarrow")
    return data.convert_dtypes(dtype_backend="pyarrow")


def arrow_table(data):
    return pytest.importorskip("pyarrow").Table.from_pandas(data.convert_dtypes())


def arrow_in_pieces(data):
    pa, table = pytest.importorskip("pyarrow"), arrow_table(data)
    return pa.concat_tables([table.slice(0, 3), table.slice(3)])


def arrow_dictionary(data):
    return arrow_table(categorical(data))


def polars(data):
    return pytest.importorskip("polars").from_arrow(arrow_table(data))


def polars_cast(g):
    def convert(data):
        pl = pytest.importorskip("polars")
        types = {"g": g(pl), "x": pl.Decimal(9, 3), "k": pl.UInt32, "y": pl.Float32}
        return polars(data).cast(types)

    return convert


def categorical(data, categories=("a", "unused", "b", "B"), ordered=False):
    return data.assign(g=pd.Categorical(data["g"], categories, ordered))


FORMS = {
    "nullable": lambda d: d.convert_dtypes(),
    "objects": lambda d: d.astype(object),
    "objects with pd.NA": lambda d: d.convert_dtypes().astype(object),
    "python strings": lambda d: d.astype({"g": "string[python]"}),
    "float32": lambda d: d.astype({"x": "float32", "k": "float32", "y": "float16"}),
    "long double": lambda d: d.astype({"x": np.longdouble}),
    "sparse": lambda d: d.astype({"x": pd.SparseDtype(float, 0)}),
    "decimals": lambda d: d.assign(x=d["x"].map(Decimal)),
    "unused category": categorical,
    "ordered": lambda d: categorical(d, ordered=True),
    "numbers as categories": lambda d: d.astype({"k": "category"}),
    "duplicate index": lambda d: d.set_axis(np.arange(len(d)) // 9),
    "unsorted index": lambda d: d.set_axis([f"r{i % 7}{i}" for i in range(len(d))]),
    "two-level index": lambda d: d.set_index([d.index % 2, d.index]),
    "unrelated columns": lambda d: pd.concat([d, d[["x", "y"]].set_axis([0, 0], axis=1)], axis=1),
    "dict of lists": lambda d: d.to_dict("list"),
    "dict of series": lambda d: dict(d.items()),
    "masked arrays": lambda d: {**d, "x": np.ma.masked_equal(d["x"].fillna(-1).to_numpy(), -1)},
    "records": lambda d: d.to_records(),
    "arrow dtypes": arrow_typed,
    "arrow": arrow_table,
    "arrow in pieces": arrow_in_pieces,
    "arrow dictionary": arrow_dictionary,
    "arrow dictionary dtype": lambda d: arrow_dictionary(d).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": polars,
    "polars lazy": lambda d: polars(d).lazy(),
    "polars categorical": polars_cast(lambda pl: pl.Categorical),
    "polars enum": polars_cast(lambda pl: pl.Enum(["a", "unused", "b", "B"])),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_frame_gives_the_clean_result(form, clean):
    expected, data = glm(FORMULA, clean, poisson()), FORMS[form](clean)
    fit = glm(FORMULA, data, poisson())
    assert list(fit.coef.index)[2:7] == ["gb", "gB", "lTRUE", "factor(k)2", "factor(k)100000"]
    pd.testing.assert_series_equal(fit.coef, expected.coef, rtol=1e-10)
    for found in (fit.predict(clean), expected.predict(data)):
        np.testing.assert_allclose(found, expected.predict(clean), rtol=1e-10)
    if isinstance(data, pd.DataFrame):
        assert fit.fitted.index.equals(data.index[expected.fitted.index])


def test_many_rows_of_text():
    words = np.array(["b", "a", None, "c"], object)[np.arange(12_000) % 4]
    words[1::8] = [("xa" + " " * i)[1] for i in range(1500)]
    X = model_matrix("0 + g", pd.DataFrame({"g": pd.Series(words, dtype=object)}))
    assert X.sum().to_dict() == {"ga": 3000, "gb": 3000, "gc": 3000}


DAYS = np.array([18262, 18300, np.nan, 18263])
STAMPS = pd.Series(pd.to_datetime(["2020-01-01", "2020-02-08", None, "2020-01-02"]))
DATES = {
    "stamps": lambda: STAMPS,
    "seconds": lambda: STAMPS.astype("datetime64[s]"),
    "numpy days": lambda: STAMPS.to_numpy().astype("datetime64[D]"),
    "dates": lambda: [date(2020, 1, 1), date(2020, 2, 8), None, date(2020, 1, 2)],
    "objects": lambda: STAMPS.astype(object),
    "periods": lambda: STAMPS.dt.to_period("D"),
    "arrow": lambda: STAMPS.astype(pd.ArrowDtype(pytest.importorskip("pyarrow").date32())),
    "arrow array": lambda: pytest.importorskip("pyarrow").array(DATES["dates"]()),
    "polars": lambda: pytest.importorskip("polars").Series(DATES["dates"]()),
}


@pytest.mark.parametrize("form", DATES)
def test_dates_are_days_as_in_r(form):
    data = {"d": DATES[form]()}
    assert model_matrix("0 + d", data)["d"].tolist() == [18262, 18300, 18263]
    assert model_matrix("I(d > '2020-01-01')", data).iloc[:, 1].tolist() == [0, 1, 1]
    names = ["factor(d)2020-01-02", "factor(d)2020-02-08"]
    assert list(model_matrix("factor(d)", data).columns[1:]) == names


def test_an_instant_is_the_same_in_any_time_zone():
    utc = STAMPS.dt.tz_localize("UTC")
    tokyo = utc.dt.tz_convert("Asia/Tokyo")
    for d in (utc, tokyo, tokyo.astype(object)):
        np.testing.assert_array_equal(model_matrix("0 + d", {"d": d})["d"], DAYS[[0, 1, 3]])


def test_durations_are_days():
    spans = [timedelta(hours=36), None, timedelta(days=2)]
    for d in (pd.Series(spans), pd.Series(spans, dtype=object)):
        assert model_matrix("0 + d", {"d": d})["d"].tolist() == [1.5, 2]


def test_a_categorical_keeps_its_order(clean):
    names = model_matrix("g", categorical(clean, ["B", "a", "b"])).columns
    assert list(names) == ["(Intercept)", "ga", "gb"]


def test_text_sorts_as_in_english():
    words = ["_z", "1", "10", "2", "a", "A", "b", "B", "e", "é", "É", "f", "Z"]
    names = model_matrix("0 + g", {"g": words[::-1]}).columns
    assert [name[1:] for name in names] == words


@pytest.mark.parametrize(
    ("name", "written"),
    [
        *((n, n) for n in ("a.b", "größe", "年齢", "lambda", "class", "None", "T", "np", ".x")),
        *((n, f"`{n}`") for n in ("a b", "in", "1st", "a-b", "x:y", "cost ($)", "_id", "a~b")),
        (7, "`7`"),
    ],
)
def test_awkward_names(name, written):
    data = pd.DataFrame({"y": [1.0, 3, 2, 5], name: [1.0, 2, 3, 4]})
    assert glm(f"y ~ {written}", data).coef[written] == pytest.approx(1.1)
    assert glm("y ~ .", data).coef[written] == pytest.approx(1.1)
    assert glm(f"y ~ I({written} / 2)", data).coef[f"I({written}/2)"] == pytest.approx(2.2)
    assert glm("y ~ 1", data, weights=str(name)).coef.iloc[0] == pytest.approx(3.3)


@pytest.mark.parametrize("role", ["weights", "offset", "subset"])
def test_a_series_is_aligned_or_refused(role, clean):
    values = clean["x"] > 1 if role == "subset" else clean["x"] + 1
    expected = glm("y ~ g", clean[5:], **{role: values[5:].to_numpy()}).coef
    for given in (values[5:][::-1], values):
        pd.testing.assert_series_equal(glm("y ~ g", clean[5:], **{role: given}).coef, expected)
    for given in (values[5:].reset_index(drop=True), values[5:].set_axis([5] * 85)):
        with pytest.raises(GLMError, match=f"index of '{role}' does not match"):
            glm("y ~ g", clean[5:], **{role: given})


NUMBERS = [f"{value:.2f}" for value in np.linspace(1, 99, 60)]


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ([*NUMBERS[:-1], "?"], r"'\?'"),
        ([*NUMBERS[:-2], "n/a", "<0.5"], "'n/a', '<0.5'"),
        ([word.replace(".", ",") for word in NUMBERS], "'1,00'"),
        ([f"${word}" for word in NUMBERS], r"'\$1.00'"),
        (NUMBERS, "'1.00'"),
        ([*map(float, NUMBERS[:-1]), "?"], r"'\?'"),
        (["1", "2", "3", "?"] * 15, r"'\?'"),
    ],
)
def test_numbers_as_text_are_refused(words, named):
    data = pd.DataFrame({"y": np.arange(60.0), "x": words})
    for formula in ("y ~ x", "y ~ .", "y ~ log(x)", "x ~ y"):
        with pytest.raises(GLMError, match=f"'x' holds numbers that arrived as text.*{named}"):
            glm(formula, data)
    assert model_matrix("factor(x)", data).shape[1] == len(set(words))


@pytest.mark.parametrize("labels", [["1", "2", "3"], ["4", "6", "rotary"], ["0", "1", "2", "3+"]])
def test_labels_that_look_like_numbers_are_a_factor(labels):
    assert model_matrix("x", {"x": labels * 9}).shape[1] == len(labels)


def test_the_data_is_left_as_it_was(clean):
    def spoil(x):
        x[:] = 0
        return x

    before = clean.copy()
    glm(FORMULA + " + spoil(x) + scale(x)", clean, poisson(), weights="x", subset="k > 1")
    pd.testing.assert_frame_equal(clean, before)


def test_a_subset_of_positions_or_labels(clean):
    data = clean.set_axis(clean.index[::-1])
    expected = glm("y ~ x", data.iloc[10:40]).fitted
    for subset in (range(10, 40), tuple(range(10, 40)), data.index[10:40]):
        pd.testing.assert_series_equal(glm("y ~ x", data, subset=subset).fitted, expected)


@pytest.mark.parametrize("values", [np.int8([-120, 0, 120]), np.uint64([0, 1, 2]) + 2**63])
def test_integers_at_the_ends_of_their_range_as_levels(values):
    X = model_matrix("0 + factor(k)", {"k": np.tile(values, 100)})
    assert X.sum().to_dict() == {f"factor(k){value}": 100 for value in values}


def test_integers_of_128_bits_are_numbers():
    pl = pytest.importorskip("polars")
    rows = pl.DataFrame({"x": pl.Series([1, 2, 4], dtype=pl.Int128)})
    assert model_matrix("~ x", rows)["x"].tolist() == [1, 2, 4]


def test_numbers_with_a_typeset_minus_are_not_labels():
    x = [f"{k / 8}".replace("-", "\N{MINUS SIGN}") for k in range(-20, 20)]
    with pytest.raises(GLMError, match="arrived as text"):
        model_matrix("~ x", {"x": x})

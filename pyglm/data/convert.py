"""Conversion of a column of any library to a variable."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array, to_host
from pyglm.data.variables import Factor, Level, Multi, Variable, code_type, logical
from pyglm.errors import GLMError, listing

if TYPE_CHECKING:
    import polars as pl

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
LABEL_ARRAYS = (pd.Categorical, pd.arrays.ArrowStringArray)  # which are read without a Series
_DAY = np.timedelta64(1, "D")


def library(value: object) -> str:
    return type(value).__module__.partition(".")[0]


def as_variable(values: Any, name: str) -> Variable:
    """Numbers keep their memory and dtype; dates become days since 1970; the rest are factors."""
    if is_plain_numbers(values):
        return values
    if isinstance(values, pd.Categorical):
        return Factor(values.codes.copy(), as_levels(values.categories.tolist()))
    if isinstance(values, pd.arrays.ArrowStringArray):
        return _from_arrow_text(values.__arrow_array__())
    if type(values) is pd.Series:
        return _from_pandas(values, name)
    if isinstance(values, Factor | Multi):
        return values
    if library(values) == "polars" and hasattr(values, "dtype"):
        return _from_polars(values, name)
    if library(values) == "pyarrow":
        text = str(values.type) in ("string", "large_string")
        return _from_arrow_text(values) if text else _from_pandas(values.to_pandas(), name)
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), np.array(None), values.data.astype(object))
    values = to_host(values) if library(values) == "torch" else values
    try:
        dimensions = np.ndim(values)
    except ValueError:  # rows of different lengths
        dimensions = 0
    if dimensions == 2:
        return _from_matrix(values, name)
    if dimensions != 1:
        raise GLMError(f"{name!r} must have one value for each row, but it is {values!r:.60}.")
    return _from_pandas(pd.Series(values, copy=False), name)


def exact_integers(values: Any, rounded: Variable) -> Array | None:
    """The column as Python integers and None, if it has integers that floats have `rounded`."""
    if not (isinstance(rounded, np.ndarray) and rounded.dtype.kind == "f"):
        return None
    if getattr(getattr(values, "dtype", None), "kind", "") == "f":
        return None
    if not (abs(rounded) >= 2**53).any():
        return None
    items = values.to_pylist() if hasattr(values, "to_pylist") else values
    pairs = list(zip(items, np.isfinite(rounded), strict=True))
    if any(known and item != int(item) for item, known in pairs):
        return None
    return np.array([int(item) if known else None for item, known in pairs], object)


def integer_labels(integers: Array) -> Factor:
    codes, levels = pd.factorize(integers, sort=True)
    return Factor(codes, tuple(levels))


def widened(column: pd.Series) -> pd.Series:
    """A pandas column in 64 bits, so that arithmetic on it does not wrap round or overflow."""
    dtype = column.dtype
    if dtype.kind not in "iuf" or dtype in ("int64", "float64", "Int64", "Float64"):
        return column
    if dtype.kind == "u" and column.notna().any() and column.max() >= 2**63:
        return column
    wide = "float64" if dtype.kind == "f" else "int64"
    return column.astype(wide if isinstance(dtype, np.dtype) else wide.title())


def is_plain_numbers(values: Any) -> bool:
    return type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "fiu"


def _from_matrix(values: Any, name: str) -> Variable:
    width = np.shape(values)[1]
    if width == 1:
        return as_variable(np.asarray(values)[:, 0], name)
    names = getattr(values, "columns", range(1, width + 1))
    try:
        return Multi(np.asarray(values, np.float64), tuple(map(str, names)))
    except (TypeError, ValueError) as error:
        raise GLMError(f"The columns of {name!r} must all be numeric: {error}.") from None


def _from_pandas(series: pd.Series, name: str) -> Variable:
    dtype = series.dtype
    if dtype.kind in "fiu":
        if isinstance(dtype, np.dtype):
            return series.to_numpy()
        if dtype.kind in "iu" and hasattr(dtype, "numpy_dtype") and not series.hasnans:
            return series.to_numpy(dtype.numpy_dtype)
        return series.to_numpy(np.float64, na_value=np.nan)
    if isinstance(series.array, LABEL_ARRAYS):
        return as_variable(series.array, name)
    if dtype.kind == "b":
        return logical(series.to_numpy(bool, na_value=False), series.isna().to_numpy())
    if dtype.kind in "Mm" or isinstance(dtype, pd.PeriodDtype):
        return _days(series.dt.start_time if isinstance(dtype, pd.PeriodDtype) else series)
    if dtype.kind == "c":
        raise GLMError(f"{name!r} is complex. Use its real part or its modulus.")
    if hasattr(getattr(dtype, "pyarrow_dtype", None), "index_type"):  # an Arrow dictionary
        return as_variable(series.array.__arrow_array__(), name)
    return _from_objects(series, name)


def arrow_labels(text: Any) -> Factor:
    """Arrow's strings as a factor, without a Python object for each row."""
    if not len(text):  # which Arrow 16 cannot combine
        return Factor(np.empty(0, np.int32), (), text=True, unsorted=True)
    coded = text.dictionary_encode()
    coded = coded.combine_chunks() if hasattr(coded, "chunks") else coded
    codes = coded.indices.fill_null(-1) if coded.null_count else coded.indices
    return Factor(codes.to_numpy(), tuple(coded.dictionary.to_pylist()), text=True, unsorted=True)


def _from_arrow_text(text: Any) -> Variable:
    found = arrow_labels(text)
    return found if found.levels else np.full(len(found), np.nan)  # an empty column has no type


def _from_objects(series: pd.Series, name: str) -> Variable:
    try:
        codes, distinct = _factorize(series)
    except (TypeError, NotImplementedError):
        raise GLMError(
            f"{name!r} holds values such as {listing(series.iloc[:2])}, which are neither numbers "
            "nor labels. Split it into plain columns."
        ) from None
    values = np.asarray(distinct, object)
    kind = pd.api.types.infer_dtype(values)
    if kind in _NUMBERS or (kind.startswith("mixed") and all(map(is_real, values))):
        try:
            return np.append(values.astype(np.float64), np.nan).take(codes)
        except OverflowError:
            raise GLMError(f"{name!r} holds a number beyond 1e308. Change its units.") from None
    if kind in ("date", "datetime", "datetime64"):
        return np.append(_days(pd.Series(pd.to_datetime(values, utc=True))), np.nan).take(codes)
    if kind in ("timedelta", "timedelta64"):
        return np.append(_days(pd.Series(pd.to_timedelta(values))), np.nan).take(codes)
    if kind == "boolean":
        return Factor(codes, tuple(map(bool, values))).recoded((False, True))
    if kind == "string":
        return Factor(codes, tuple(values), text=True, unsorted=True)
    return text_factor(codes, [v.decode() if isinstance(v, bytes) else str(v) for v in values])


def is_real(value: object) -> bool:
    return hasattr(value, "__float__") and not isinstance(value, str)


def _factorize(series: pd.Series) -> tuple[Array, Array]:
    storage = getattr(series.dtype, "storage", series.dtype)
    if len(series) > 10_000 and storage in ("python", object):
        # Equal labels are usually one object, and its address is much quicker to hash.
        objects = np.asarray(series, object)
        addresses = np.frombuffer(objects.tobytes(), np.intp)
        if len(pd.unique(addresses[:10_000])) < 5_000:
            codes, distinct = pd.factorize(addresses)
            examples = np.empty(len(distinct), np.intp)
            examples[codes] = np.arange(len(codes))
            merged, values = pd.factorize(objects[examples])
            return merged.astype(code_type(len(values))).take(codes), values
    return pd.factorize(series.to_numpy() if series.dtype == object else series.array)


def text_factor(codes: Array, labels: list[str]) -> Factor:
    found, distinct = Factor(codes, tuple(labels)), dict.fromkeys(labels)  # 1 and "1" are one label
    return replace(found.recoded(list(distinct)), text=True, unsorted=True)


def as_pandas(column: Any, categorical: bool = False) -> Any:
    """A factor as booleans, as the text that it was, or as a Categorical; others unchanged."""
    if not isinstance(column, Factor):
        return column
    values = pd.Categorical.from_codes(column.codes, column.levels)
    if column.logical:
        return values.astype("boolean" if values.isna().any() else bool)
    return np.asarray(values, object) if column.unsorted and not categorical else values


def holds_dates(values: Any) -> bool:
    if library(values) in ("polars", "pyarrow"):
        dtype = values.dtype if library(values) == "polars" else values.type
        return str(dtype).lower().startswith(("date", "timestamp"))
    kind = pd.api.types.infer_dtype(values)
    return kind in ("date", "datetime", "datetime64", "period") or (
        getattr(getattr(values, "dtype", None), "kind", "") == "M"
    )


def as_levels(categories: Iterable[object]) -> tuple[Level, ...]:
    return tuple([value if type(value) is str else _level(value) for value in categories])


def _level(value: object) -> Level:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return int(value)  # a missing value makes floats of integers, but must change no label
    return value if isinstance(value, str | int | float) else str(value).removesuffix(" 00:00:00")


def _days(series: pd.Series) -> Array:
    if isinstance(series.dtype, pd.ArrowDtype):
        series = series.array.__arrow_array__().to_pandas(date_as_object=False)
    if isinstance(series.dtype, pd.DatetimeTZDtype):
        series = series.dt.tz_convert(None)
    values = series.to_numpy()
    return (values if values.dtype.kind == "m" else values - np.datetime64(0, "D")) / _DAY


def _from_polars(series: "pl.Series", name: str) -> Variable:
    import polars as pl

    dtype = series.dtype
    if dtype in (pl.String, pl.Categorical):  # a Categorical's own order means nothing in polars
        labels = series.unique().drop_nulls().cast(pl.String).to_list()
        found = text_factor(_enum_codes(series.cast(pl.Enum(labels))), labels)
        return replace(found, text=dtype == pl.String)
    if dtype == pl.Enum:
        return Factor(_enum_codes(series), tuple(dtype.categories.to_list()))
    if dtype.is_nested():
        raise GLMError(f"{name!r} holds {dtype} values. Split it into plain columns.")
    if dtype.is_decimal() or str(dtype).endswith("Int128"):  # which NumPy lacks
        series = series.cast(pl.Float64)
    return as_variable(series.to_numpy(), name)


def _enum_codes(series: "pl.Series") -> Array:
    import polars as pl

    return series.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()

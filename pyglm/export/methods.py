"""`Fit.to_sql` and `Fit.to_onnx`, which load the rest of the package when they are called."""

from collections.abc import Sequence
from importlib.util import find_spec

from pyglm.errors import GLMError, not_installed
from pyglm.results.results import Results
from pyglm.saving.atomic import PathLike, replacing


def to_sql(
    fit: Results,
    table: str | Sequence[str],
    dialect: str = "duckdb",
    *,
    type: str = "response",
    name: str = "prediction",
    offset: str | None = None,
    unseen: str = "nan",
    random: bool = True,
) -> str:
    """A SELECT of the table's columns and their predictions. It needs the extra `sql`.

    Args:
        table: A table or view with the raw columns, such as `"sales.policies"`; or the parts of
            its name, if one holds a dot. Every name is quoted, so its case counts.
        dialect: `"duckdb"`, `"sqlite"`, `"postgres"`, or another that sqlglot writes.
        type: As for `predict`: `"response"`, `"link"`, `"class"`, or a part such as `"zero"`.
        name: That of the new column. Several are named like `prediction_low`, by class.
        offset: A column or an expression, in place of the fit's offset.
        unseen: For a level that the fit did not see: `"nan"` for NULL, `"base"` or `"average"`.
        random: Whether to add the random effects.

    >>> import duckdb
    >>> fit = glm("Purchased ~ ns(Age, 3) + Gender", ads, binomial())
    >>> scored = duckdb.from_df(ads).query("customers", fit.to_sql("customers")).df()
    >>> bool(np.allclose(scored["prediction"], fit.predict(ads)))
    True
    """
    _check(name, "to_sql()", "sqlglot", "sql")
    parts = table.split(".") if isinstance(table, str) else table
    listed = isinstance(parts, list | tuple) and 1 <= len(parts) <= 3
    if not (listed and all(isinstance(part, str) and part for part in parts)):
        raise GLMError("table must be a table's name, such as 'policies' or 'sales.policies'.")
    from pyglm.export.outputs import outputs
    from pyglm.export.sql import query

    columns = outputs(fit, type, offset, unseen, random)
    named = {f"{name}_{own.suffix}" if own.suffix else name: own for own in columns}
    return query(named, parts, dialect)


def to_onnx(
    fit: Results,
    path: PathLike,
    *,
    type: str = "response",
    name: str = "prediction",
    offset: str | None = None,
    unseen: str = "nan",
    random: bool = True,
    missing: str = "",
) -> None:
    """Write an ONNX model from the raw columns to their predictions. It needs the extra `onnx`.

    Each column is an input of its name: a vector of strings for labels, and else of doubles.

    Args:
        path: The file to write.
        type: As for `to_sql`, like `offset`, `unseen` and `random`.
        name: That of the output: a vector, or a matrix with a column for each class.
        missing: The string that stands for a missing label, since ONNX has no null.

    >>> import onnxruntime, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     glm("Purchased ~ Age", ads, binomial()).to_onnx(f"{folder}/model.onnx")
    ...     session = onnxruntime.InferenceSession(f"{folder}/model.onnx")
    >>> session.run(None, {"Age": np.array([30.0, 50.0])})[0].shape
    (2,)
    """
    _check(name, "to_onnx()", "onnx", "onnx")
    if not isinstance(missing, str):
        raise GLMError(f"missing={missing!r} must be text, such as 'NA'.")
    from pyglm.export.onnx import serialised
    from pyglm.export.outputs import outputs

    model = serialised(outputs(fit, type, offset, unseen, random), name, missing, fit.formula or "")
    with replacing(path) as file:
        file.write(model)


def _check(name: str, purpose: str, library: str, extra: str) -> None:
    if find_spec(library) is None:
        raise not_installed(purpose, library, extra)
    if not (isinstance(name, str) and name):
        raise GLMError(f"name={name!r} must be text, such as 'prediction'.")

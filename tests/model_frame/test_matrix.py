"""glm_fit gives the formula's answer for any kind of matrix."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pyglm import GLMError, binomial, glm, glm_fit, poisson

RNG = np.random.default_rng(0)
X = RNG.integers(0, 2, (120, 3)).astype(float)
Y, W = RNG.poisson(2 + X[:, 0]), RNG.uniform(0.5, 2, 120)
FRAME = pd.DataFrame(X, columns=["x1", "x2", "x3"])
DTYPES = ("float32", "float16", "longdouble", "int8", "uint64", "bool", "object", ">f8")
FORMS = {
    **{dtype: lambda X, dtype=dtype: X.astype(dtype) for dtype in DTYPES},
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X[::-1], 2, 1)[::-1, ::2],
    "read-only": lambda X: np.broadcast_to(X, X.shape),
    "masked": np.ma.array,
    "lists": np.ndarray.tolist,
    "frame": lambda X: pd.DataFrame(X, columns=FRAME.columns).astype({"x1": bool, "x2": "Int8"}),
    "dict": lambda X: dict(zip(FRAME, X.T, strict=True)),
    "polars": lambda X: pytest.importorskip("polars").DataFrame(X, list(FRAME), orient="row"),
    "arrow": lambda X: pytest.importorskip("pyarrow").table(dict(zip(FRAME, X.T, strict=True))),
    "csr": sparse.csr_array,
    "csc matrix": lambda X: sparse.csc_matrix(X.astype(int)),
    "coo": lambda X: sparse.coo_array(X.astype(bool)),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_matrix(form):
    options = {"weights": W, "offset": W / 9, "subset": np.arange(120) > 9}
    expected = glm("y ~ .", FRAME.assign(y=Y), poisson(), **options)
    fit = glm_fit(FORMS[form](X), Y, poisson(), add_intercept=True, **options)
    fit = pickle.loads(pickle.dumps(fit))
    pd.testing.assert_frame_equal(fit.summary().coefficients, expected.summary().coefficients)
    assert (fit.null_deviance, fit.aic) == pytest.approx((expected.null_deviance, expected.aic))
    for kind in ("response", "terms"):
        found = fit.predict(FORMS[form](X[:4]), kind, se_fit=True, offset=W[:4])
        pd.testing.assert_frame_equal(
            found, expected.predict(FRAME[:4], kind, se_fit=True, offset=W[:4])
        )


@pytest.mark.parametrize("form", ["float32", "bool", ">f8", "fortran", "strided", "csr"])
def test_many_rows(form):
    big, y = np.tile(X, (900, 1)), np.tile(Y, 900)
    expected = glm_fit(X, Y, poisson()).coef
    pd.testing.assert_series_equal(glm_fit(FORMS[form](big), y, poisson()).coef, expected)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("place", [0, 2])
def test_a_constant_column_is_the_intercept(form, place):
    ones = np.where(np.arange(120) > 9, 0.1, 5.0)
    fit = glm_fit(form(np.insert(X, place, ones, 1)), Y, poisson(), subset=ones < 1)
    expected = glm("y ~ .", FRAME.assign(y=Y)[10:], poisson())
    assert (fit.df_null, fit.null_deviance) == pytest.approx((109, expected.null_deviance))
    np.testing.assert_allclose(fit.fitted, expected.fitted)


def test_no_constant_means_no_intercept():
    fit, expected = glm_fit(X, Y, poisson()), glm("y ~ 0 + .", FRAME.assign(y=Y), poisson())
    assert (fit.df_null, fit.null_deviance) == pytest.approx((120, expected.null_deviance))


def test_named_columns_are_matched_by_name_and_series_by_index():
    fit = glm_fit(FRAME, pd.Series(Y)[::-1], poisson())
    pd.testing.assert_series_equal(fit.coef, glm_fit(X, Y, poisson()).coef)
    pd.testing.assert_series_equal(fit.predict(FRAME[["x3", "x1", "x2"]].assign(z="a")), fit.fitted)


def test_binomial_responses():
    expected = glm_fit(X, (Y > 2) * 1, binomial()).coef
    for y in (Y > 2, np.where(Y > 2, "yes", "no"), np.c_[Y > 2, Y <= 2], (Y > 2)[:, None]):
        pd.testing.assert_series_equal(glm_fit(X, y, binomial()).coef, expected)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_missing_values_are_refused_unless_asked_to_be_omitted(form):
    gapped = X.copy()
    gapped[3, 1] = np.nan
    with pytest.raises(GLMError, match="'x2' is missing in row 3"):
        glm_fit(form(gapped), Y)
    fit = glm_fit(form(gapped), Y, na_action="omit")
    np.testing.assert_allclose(fit.coef, glm_fit(np.delete(X, 3, 0), np.delete(Y, 3)).coef)
    assert fit.predict(form(gapped[2:5])).isna().tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("matrix", "y", "message"),
    [
        (X, Y[:5], "'y' has 5 values"),
        (X[:0], Y[:0], "No rows"),
        (X[None], Y, "real matrix"),
        (X + 1j, Y, "real matrix"),
        (sparse.csr_array(X + 1j), Y, "real matrix"),
        (np.full((120, 2), "a"), Y, "must hold numbers"),
        (FRAME.assign(x2="a"), Y, "'x2' must be numeric"),
        (np.where(X > 0, np.inf, 0), Y, "'x1' is infinite"),
        (sparse.csr_array(np.where(X > 0, np.inf, 0)), Y, "'x1' is infinite"),
        (sparse.csr_array((120, 10**6)), Y, "1,000,000 columns"),
        (FRAME, pd.Series(Y, np.arange(120) + 1), "index of 'y'"),
    ],
)
def test_refusals(matrix, y, message):
    with pytest.raises(GLMError, match=message):
        glm_fit(matrix, y)


def test_new_data_must_have_the_fits_columns_and_offset():
    with pytest.raises(GLMError, match="2 columns, but the fit had 3"):
        glm_fit(X, Y).predict(X[:, :2])
    with pytest.raises(GLMError, match="pass offset="):
        glm_fit(X, Y, offset=W).predict(X)


def test_a_vector_is_one_new_row():
    fit = glm_fit(FRAME, Y, poisson())
    for row in (X[5], list(X[5]), FRAME.iloc[5, ::-1]):
        assert fit.predict(row).tolist() == pytest.approx([fit.fitted[5]])


def test_a_dictionary_of_keys_is_a_sparse_matrix():
    X, y = np.array([[1.0, 0], [1, 2], [1, 3], [1, 5]]), [1, 3, 4, 6]
    np.testing.assert_allclose(glm_fit(sparse.dok_array(X), y).coef, [1, 1])

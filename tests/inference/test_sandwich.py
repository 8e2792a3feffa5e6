import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from pyglm import GLMError, GLMWarning, SeparationWarning, glm, glm_fit, model_matrix
from pyglm.inference import cluster_scores


def defined(fit, matrix):
    return np.asarray(matrix)[np.ix_(~fit.undefined, ~fit.undefined)]


def assert_same_covariance(actual, expected, tolerance=1e-7):
    se = np.sqrt(abs(np.diag(expected)))
    assert abs((np.asarray(actual) - np.asarray(expected)) / np.outer(se, se)).max() < tolerance


def test_standard_errors_are_those_of_sandwich(case):
    fit, r = case
    options = {kind: {"type": kind} for kind in ("HC0", "HC1", "HC2", "HC3")}
    options |= {"a": {"cluster": "a"}, "a_HC1": {"cluster": "a", "type": "HC1"}}
    for name, arguments in options.items():
        se = np.sqrt(np.diag(defined(fit, fit.vcov(**arguments))))
        assert_allclose(se, r["se"][name], rtol=1e-6, err_msg=name)


def test_clusters_leverage_is_allowed_for_as_in_sandwich(case):
    fit, r = case
    for kind, se in r["leverage"].items():
        assert_allclose(np.sqrt(np.diag(defined(fit, fit.vcov(kind, "a")))), se, rtol=1e-6)


def test_clustered_hc3_is_the_jackknife_of_weighted_least_squares(model):
    fit, r = model("gaussian")
    assert_allclose(np.diag(fit.vcov("HC3", "a")), r["jackknife"], rtol=1e-8)


def test_clusters_of_one_row_are_no_clusters(simulated):
    fit = glm("count ~ x + f", simulated(900, 50), "poisson", weights="w")
    assert_same_covariance(fit.vcov("HC2", np.arange(900)), fit.vcov("HC2"))


def test_clusters_count_frequencies_and_may_have_their_own_intercepts(simulated):
    data = simulated()
    short = glm("count ~ x + f", data, "poisson", freq_weights="freq")
    long = glm("count ~ x + f", data.loc[data.index.repeat(data["freq"])], "poisson")
    assert_same_covariance(short.vcov("HC3", ["id", "g"]), long.vcov("HC3", ["id", "g"]))
    fit = glm("z ~ x + f", data)
    with pytest.warns(GLMWarning, match="4 cluster.* to themselves"):
        variance = fit.vcov("HC3", "f").loc["x", "x"]
    moves = [glm("z ~ x + f", data[data["f"] != f]).coef["x"] - fit.coef["x"] for f in "0123"]
    assert variance == pytest.approx(np.square(moves).sum(), rel=1e-8)


def test_two_way_clusters_are_those_of_sandwich(case):
    fit, r = case
    assert_same_covariance(defined(fit, fit.vcov(cluster=["a", "b"])), r["two_way"], 1e-6)
    fixed = defined(fit, fit.vcov(cluster=["a", "b"], fix=True))
    assert_allclose(np.diag(fixed), r["fixed"], rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "levels", "dense_table"),
    [("count ~ x + f + g * z", 300, 2**23), ("count ~ x + f + g:z", 300, 0), ("count ~ g", 2, 0)],
)
def test_large_factors_give_the_textbook_sandwich(
    simulated, monkeypatch, formula, levels, dense_table
):
    monkeypatch.setattr(cluster_scores, "_DENSE_TABLE", dense_table)
    monkeypatch.setattr(cluster_scores, "_PENDING", 1000)
    data = simulated(40_000 if levels == 2 else 6000, levels)
    fit, X = glm(formula, data, "poisson"), model_matrix(formula, data).to_numpy()
    mu = fit.fitted.to_numpy()
    moved = X @ np.linalg.inv((X.T * mu) @ X)
    hat = mu * (moved * X).sum(1)
    moved *= (data["count"].to_numpy() - mu)[:, None]
    assert_allclose(fit.influence()["hat"], hat, rtol=1e-7)
    assert_same_covariance(fit.vcov("HC3"), (moved.T / (1 - hat) ** 2) @ moved)
    for labels in (data["id"], data["id"] % 7):
        sums = pd.DataFrame(moved).groupby(labels).sum().to_numpy()
        assert_same_covariance(fit.vcov(cluster=labels), sums.T @ sums / (1 - 1 / len(sums)))


def test_ill_conditioning_costs_no_digits(simulated):
    data = simulated().assign(year=np.arange(300) % 30 + 1990.0)
    raw = glm("count ~ year + I(year^2) + I(year^3)", data, "poisson")
    centred = glm("count ~ t + I(t^2) + I(t^3)", data.assign(t=data["year"] - 2005), "poisson")
    for arguments in ({"type": "HC0"}, {"type": "HC3"}, {"cluster": "id"}):
        assert raw.vcov(**arguments).iloc[3, 3] == pytest.approx(
            centred.vcov(**arguments).iloc[3, 3], rel=1e-7
        )


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_matrices_give_what_the_formula_gives(simulated, kind):
    data = simulated()
    fit = glm("count ~ x + f", data, "poisson")
    other = glm_fit(kind(model_matrix("~ x + f", data).to_numpy()), data["count"], "poisson")
    assert_same_covariance(other.vcov("HC2"), fit.vcov("HC2"))
    assert_same_covariance(other.vcov(cluster=data["id"].to_numpy()), fit.vcov(cluster="id"))


def test_clusters_come_in_many_forms(simulated):
    data = simulated()
    fit = glm("count ~ x", data, "poisson")
    for form in (["id"], data["id"], list(data["id"]), [str(i) for i in data["id"]]):
        assert_same_covariance(fit.vcov(cluster=form), fit.vcov(cluster="id"))
    for form in (data[["id", "f"]], ("id", data["f"]), data[["id", "f"]].to_numpy()):
        assert_same_covariance(fit.vcov(cluster=form), fit.vcov(cluster=["id", "f"]))


def test_rows_of_weight_zero_count_for_nothing(simulated):
    data = simulated()
    data.loc[data["id"] < 9, "w"] = 0.0
    fit, kept = (glm("amount ~ x", d, "gamma", weights="w") for d in (data, data[data["w"] > 0]))
    for arguments in ({"type": "HC1"}, {"type": "HC3"}, {"cluster": "id", "type": "HC1"}):
        assert_same_covariance(fit.vcov(**arguments), kept.vcov(**arguments))
    assert_same_covariance(fit.vcov("HC2", "id"), kept.vcov("HC2", "id"))


def test_a_separated_level_leaves_the_others_their_limits(simulated):
    data = simulated()
    data.loc[data["f"] == "2", "count"] = 0
    with pytest.warns(SeparationWarning):
        fit = glm("count ~ x + f", data, "poisson")
    kept = glm("count ~ x + f", data[data["f"] != "2"], "poisson")
    assert fit.vcov("HC3")["f2"].isna().all()
    assert_same_covariance(defined(fit, fit.vcov("HC3")), kept.vcov("HC3"))


def test_a_hat_value_of_one_is_reported(simulated):
    data = simulated()
    data.loc[0, "g"] = "single"
    with pytest.warns(GLMWarning, match="1 row.* hat value of 1"):
        matrix = glm("amount ~ x + g", data, "gamma").vcov("HC3")
    others = glm("amount ~ x + g", data[1:], "gamma").vcov("HC3")
    assert_same_covariance(matrix.loc[others.index, others.index], others)


def test_a_given_matrix_is_aligned_by_name(model):
    fit, _ = model("aliased")
    matrix = fit.vcov("HC3")
    for form in ("HC3", matrix.iloc[::-1, ::-1], matrix.to_numpy(), defined(fit, matrix)):
        assert_allclose(fit.covariance(form), matrix)
    errors = fit.summary(vcov=matrix.drop(index=fit.aliased, columns=fit.aliased))
    assert_allclose(errors.coefficients["Std. Error"] ** 2, np.diag(defined(fit, matrix)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.vcov("hc3"), "Did you mean 'HC3'"),
        (lambda fit: fit.vcov(cluster="nope"), "nope"),
        (lambda fit: fit.vcov(cluster=[]), "1 to 8 columns"),
        (lambda fit: fit.vcov(cluster=3), "must be a column"),
        (lambda fit: fit.vcov(cluster=np.ones(189)), "one cluster"),
        (lambda fit: fit.vcov(cluster=np.r_[np.nan, np.arange(188)]), "missing"),
        (lambda fit: fit.covariance(np.eye(2)), "shape"),
        (lambda fit: fit.covariance({}), "matrix of numbers"),
        (lambda fit: fit.covariance(fit.vcov().iloc[1:, 1:]), "lacks '.Intercept.'"),
        (lambda fit: fit.covariance(-fit.vcov()), "negative variance"),
        (lambda fit: fit.covariance(np.tril(fit.vcov())), "not symmetric"),
        (lambda fit: fit.covariance(fit.vcov() * np.nan), "missing or infinite"),
    ],
)
def test_bad_arguments_are_refused(model, call, message):
    with pytest.raises(GLMError, match=message):
        call(model("logit")[0])


def test_a_matrix_fit_asks_for_the_clusters_values():
    fit = glm_fit(np.arange(6.0)[:, None], [1, 3, 2, 5, 4, 7], add_intercept=True)
    with pytest.raises(GLMError, match="Pass the values"):
        fit.vcov(cluster="shop")

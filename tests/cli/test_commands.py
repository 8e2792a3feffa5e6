"""The commands give what the library gives, and fail in one line."""

import csv
import io
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyglm
from pyglm import glm, load
from pyglm.cli import main, scoring
from pyglm.data import partition
from pyglm.datasets import simulated_ads

ROOT = Path(__file__).parents[2]
ADS = simulated_ads()
FORMULA = "Purchased ~ Age + Gender"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ADS.to_csv("ads.csv", index=False)
    glm(FORMULA, ADS, "binomial").save("model.json")


@pytest.fixture
def run(capsys):
    def command(line, status=0):
        found = main(shlex.split(line))
        out, err = capsys.readouterr()
        assert found == status, err
        assert err.count("\n") == 1 if status else "error" not in err
        return err if status else out

    return command


def table(text):
    return pd.read_csv(io.StringIO(text))


def test_the_example_file_is_the_simulated_data():
    pd.testing.assert_frame_equal(pd.read_csv(ROOT / "examples/simulated_ads.csv"), ADS)


def test_the_manuals_commands(run):
    os.mkdir("examples")
    ADS.to_csv("examples/simulated_ads.csv", index=False)
    lines = (ROOT / "docs/command-line.md").read_text().splitlines()
    fitted, printed, *_ = (run(line[6:]) for line in lines if line.startswith("pyglm "))
    assert fitted == printed == f"{glm(FORMULA, ADS, 'binomial').summary()}\n"
    scores = pd.read_csv("scores.csv")
    assert list(scores) == ["Age", "prediction", "se", "lower", "upper"]
    assert_allclose(scores.iloc[:, 1:], load("model.json").predict(ADS, se_fit=True), 1e-12)


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ("", {}),
        (
            "-f poisson --offset 'log(Age)' --subset 'Age > 30'",
            {"family": "poisson", "offset": "log(Age)", "subset": "Age > 30"},
        ),
        (
            "--weights Age --freq-weights 'Purchased + 1'",
            {"weights": "Age", "freq_weights": "Purchased + 1"},
        ),
        ("-f negative_binomial", {"family": "negative_binomial"}),
        ("-f negative.binomial --theta 3", {"family": pyglm.negative_binomial(3)}),
        ("-f tweedie --var-power 1.2 --link 0.5", {"family": pyglm.tweedie(1.2, "sqrt")}),
        ("-f quasi --variance mu --link log", {"family": "quasipoisson"}),
        ("--contrasts Gender=sum --threads 1 --memory 0", {"contrasts": {"Gender": "sum"}}),
        ("-f poisson --method firth", {"family": "poisson", "method": "firth"}),
        ("--dispersion '~ Age'", {"dispersion": "~ Age"}),
        (
            "-f 'hurdle(negative_binomial)' --theta 4 --zero Age",
            {"family": pyglm.hurdle(pyglm.negative_binomial(4)), "zero": "~ Age"},
        ),
        ("-f 'poisson()' --vcov HC3", {"family": "poisson", "vcov": "HC3"}),
        ("--cluster Age --cluster Visits", {"cluster": ["Age", "Visits"]}),
        (
            "--cluster Age --correlation exchangeable",
            {"cluster": "Age", "correlation": "exchangeable"},
        ),
        ("--lasso 0.3", {"penalty": pyglm.lasso(0.3)}),
        (
            "--elastic-net 1 --l1-ratio 0.2 --no-standardize",
            {"penalty": pyglm.elastic_net(1, 0.2, standardize=False)},
        ),
    ],
)
def test_options_mean_what_the_arguments_do(options, arguments, run):
    text = run(f"fit ads.csv 'Visits ~ Age + Gender' --json --save model.json {options}")
    found, fit = (
        json.loads(text, parse_constant=pytest.fail),
        glm("Visits ~ Age + Gender", ADS, **arguments),
    )
    for name in ("coef", "se"):
        pd.testing.assert_series_equal(
            pd.Series(found[name], dtype=float), getattr(fit, name), rtol=1e-7
        )
    assert (found["deviance"], found["nobs"]) == (pytest.approx(fit.deviance), fit.nobs)
    assert run("summary model.json --json") == text


@pytest.mark.parametrize(
    ("option", "vcov"),
    [("--vcov HC3", {"type": "HC3"}), ("--cluster Visits", {"cluster": "Visits"})],
)
def test_robust_standard_errors(option, vcov, run):
    found = json.loads(run(f"fit ads.csv '{FORMULA}' -f binomial --json {option}"))
    wanted = np.sqrt(np.diag(glm(FORMULA, ADS, "binomial").vcov(**vcov)))
    assert_allclose(list(found["se"].values()), wanted)


@pytest.mark.filterwarnings("always::pyglm.SeparationWarning")
def test_separation_is_one_warning_and_strict_json(capsys):
    assert (
        main(["fit", "ads.csv", "I(Age > 40) ~ Age + I(2 * Age)", "-f", "binomial", "--json"]) == 0
    )
    out, err = capsys.readouterr()
    found = json.loads(out, parse_constant=pytest.fail)
    assert set(found["coef"].values()) == {None} and found["aliased"] == ["I(2 * Age)"]
    assert err.startswith("pyglm: warning: Separation") and err.count("\n") == 1
    assert "--method 'firth'" in err


def test_further_linear_predictors(run):
    run("fit ads.csv 'I(Age / 100) ~ Visits | Gender' -f beta --save m.json")
    fit = glm("I(Age / 100) ~ Visits | Gender", ADS, "beta")
    found = table(run("predict m.json ads.csv --type dispersion"))
    assert_allclose(found["prediction"], fit.predict(type="dispersion"))
    found = run("fit ads.csv 'pmin(Visits, 2) ~ Age' -f ordinal --nominal '~ Gender' --json")
    fit = glm("pmin(Visits, 2) ~ Age", ADS, "ordinal", nominal="~ Gender")
    assert json.loads(found)["coef"] == pytest.approx(fit.coef.to_dict())


def test_a_gee_in_time(run):
    rows = ADS.assign(id=ADS.index // 4, t=ADS.index * 3 % 4)
    rows.to_csv("panel.csv", index=False)
    found = run("fit panel.csv 'Visits ~ Age' --cluster id --correlation ar1 --time t --json")
    fit = glm("Visits ~ Age", rows, cluster="id", correlation="ar1", time="t")
    assert json.loads(found)["se"] == pytest.approx(fit.se.to_dict())


def test_a_multinomial(run):
    found = json.loads(
        run("fit ads.csv 'pmin(Visits, 2) ~ Age' -f multinomial --json --save m.json")
    )
    fit = glm("pmin(Visits, 2) ~ Age", ADS, "multinomial")
    assert_allclose(pd.DataFrame(found["coef"]), fit.coef)
    robust = run("fit ads.csv 'pmin(Visits, 2) ~ Age' -f multinomial --json --vcov HC0")
    variance = fit.vcov(type="HC0").loc["2:(Intercept)", "2:(Intercept)"]
    assert json.loads(robust)["se"]["2"]["(Intercept)"] == pytest.approx(variance**0.5)
    assert_allclose(table(run("predict m.json ads.csv")), fit.predict(ADS))
    assert list(table(run("predict m.json ads.csv --se")))[2:4] == ["2", "0_se"]


@pytest.mark.parametrize("type", ["response", "link", "class", "terms"])
def test_predictions_stream_in_order_with_their_gaps(type, run, monkeypatch):
    monkeypatch.setattr(partition, "MOST_ROWS", 64)
    new = ADS.assign(Age=ADS["Age"].mask((ADS.index % 7 == 0) | (ADS.index // 64 == 2)))
    new[:150].to_csv("new1.csv", index=False), new[150:].to_csv("new2.csv", index=False)
    found = table(run(f"predict model.json 'new*.csv' --type {type}"))
    assert_allclose(found.squeeze(), load("model.json").predict(new, type), 1e-12)


def test_kept_columns_stay_beside_their_rows(run, monkeypatch):
    monkeypatch.setattr(partition, "_MOST_VALUES", 110)  # runs of 55 rows to score, and 22 to keep
    found = table(run("predict model.json ads.csv --keep-all"))
    pd.testing.assert_frame_equal(found, ADS.assign(prediction=load("model.json").predict(ADS)))


def test_a_file_of_no_rows_gives_a_header(run):
    ADS[:0].to_csv("new.csv", index=False)
    assert run("predict model.json new.csv --keep Age") == "Age,prediction\n"


def test_levels_that_look_like_numbers(run):
    rows = pd.DataFrame({"zip": ["01", "1", "x"] * 2, "y": [1, 2, 3] * 2})
    glm("y ~ zip", rows).save("model.json")
    Path("new.csv").write_text("zip,other\n1,a\n01,b\nNA,c\n")
    assert_allclose(table(run("predict model.json new.csv"))["prediction"], [2, 1, np.nan])


def test_a_model_fitted_to_a_matrix(run):
    fit = pyglm.glm_fit(ADS[["Visits", "Age"]], ADS["Purchased"], offset=ADS["Age"] / 99)
    fit.save("model.json")
    assert "--offset" in run("predict model.json ads.csv", 1)
    found = table(run("predict model.json ads.csv --offset 'Age / 99' --keep Gender"))
    assert_allclose(found["prediction"], fit.fitted)


def test_text_stays_text_and_identifiers_keep_their_zeros(run):
    risky = ["=1+1", "+A1", "-A1", "@SUM(A1)", '=HYPERLINK("x","y")', "\uff1d1"]
    plain = ["007", "-5", "a,b", 'say "é"\nagain']
    ADS[:10].assign(**{"=id": risky + plain, "prediction": 1}).to_csv("new.csv", index=False)
    header, *rows = csv.reader(io.StringIO(run("predict model.json new.csv --keep-all")))
    assert header == [*ADS, "'=id", "prediction", "prediction_"]
    assert [row[-3] for row in rows] == [f"'{text}" for text in risky] + plain


def test_labels_stay_text(run):
    glm("y ~ Age", ADS.assign(y=np.where(ADS["Purchased"], "=yes", "@no")), "binomial").save(
        "m.json"
    )
    assert set(table(run("predict m.json ads.csv --type class"))["prediction"]) == {"'=yes", "'@no"}


@pytest.mark.parametrize(
    ("written", "message", "options"),
    [
        ({"sep": ";", "decimal": ","}, "--decimal ','", "--decimal ,"),
        ({"encoding": "cp1252"}, "--encoding 'cp1252'", "--encoding cp1252"),
        ({"na_rep": "lost"}, "--na 'lost'", "--na lost"),
    ],
)
def test_a_message_names_the_option_that_helps(written, message, options, run):
    data = ADS.assign(Age=(ADS["Age"] / 8).mask(ADS.index == 300), Gender=ADS["Gender"] + "é")
    data.to_csv("odd.csv", index=False, **written)
    assert message in run(f"fit odd.csv '{FORMULA}'", 1)
    assert run(f"fit odd.csv '{FORMULA}' {options}") == f"{glm(FORMULA, data).summary()}\n"


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("", 2, "See pyglm --help"),
        ("fit ads.csv", 2, "FORMULA"),
        ("fit ads.csv 'Age ~ 1' --ridge 1 --lasso 1", 2, "not allowed"),
        ("fit ads.csv Age '~' Visits", 1, "in quotes"),
        ("fit absent.csv 'Age ~ 1'", 1, "no file"),
        ("fit ads.csv 'Age ~ Vists'", 1, "Did you mean 'Visits'"),
        ("fit ads.csv 'Age ~ Visits Gender'", 1, "See 'Gender' in"),
        ("fit ads.csv 'Age ~ 1' -f poison", 1, "--family 'poison' is not known"),
        ("fit ads.csv 'Age ~ 1' --zero Visits", 1, "--zero belongs to --family zero_inflated"),
        ("fit ads.csv 'Age ~ 1' -f poisson --dispersion 1", 1, "--dispersion needs a likelihood"),
        ("fit ads.csv 'Age ~ 1' -f 'gamma(log)'", 1, "For a link, use --link"),
        ("fit ads.csv 'Age ~ 1' -f 'tweedie(p=2)'", 1, "must be a name"),
        ("fit ads.csv 'Age ~ 1' --correlation ar1", 1, "--correlation needs --cluster"),
        ("fit ads.csv 'Age ~ 1' --theta 2", 1, "--theta belongs to --family negative_binomial"),
        ("fit ads.csv 'Age ~ 1' --max-iter 0", 1, "--max-iter 0 must"),
        ("fit ads.csv 'Age ~ 1' --save absent/m.json", 1, "folder that exists"),
        ("summary ads.csv", 1, "not a saved model"),
        ("predict model.json ads.csv --keep Gendr", 1, "Did you mean 'Gender'"),
        ("predict model.json ads.csv -o scores.xlsx", 1, "scores.csv"),
    ],
)
def test_errors(line, status, message, run):
    assert message in run(line, status)


@pytest.mark.parametrize("command", ["", "fit", "predict", "summary"])
def test_help_has_examples(command, run):
    assert f"examples:\n  pyglm {command}" in run(f"{command} --help")


@pytest.mark.parametrize(
    "line",
    [
        "fit ads.csv 'Age ~ 1' --save ./ads.csv",
        "fit 'a*.csv' 'Age ~ 1' --save soft.csv",
        "predict model.json soft.csv -o ads.csv",
        "predict model.json ads.csv -o hard.csv",
        "predict model.json ads.csv -o model.json",
    ],
)
def test_no_input_is_overwritten(line, run):
    os.symlink("ads.csv", "soft.csv"), os.link("ads.csv", "hard.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "would overwrite an input" in run(line, 1)
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


def test_a_late_failure_leaves_the_earlier_output(run, monkeypatch):
    monkeypatch.setattr(partition, "MOST_ROWS", 64)
    ADS.assign(Gender=ADS["Gender"].mask(ADS.index == 399, "Other")).to_csv("ads.csv", index=False)
    Path("scores.csv").write_text("earlier")
    assert "--unseen 'nan'" in run("predict model.json ads.csv -o scores.csv", 1)
    assert Path("scores.csv").read_text() == "earlier" and len(os.listdir()) == 3
    assert run("predict model.json ads.csv --unseen nan").endswith("\nNA\n")


def test_ctrl_c_leaves_no_file(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(scoring, "_named", interrupt)
    assert "Interrupted" in run("predict model.json ads.csv -o scores.csv", 130)
    assert sorted(os.listdir()) == ["ads.csv", "model.json"]


def test_standard_input_and_a_closed_pipe():
    command = [sys.executable, "-m", "pyglm", "predict", "model.json", "-"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, **pipes) as process:
        process.stdin.write(simulated_ads(20_000).to_csv(index=False).encode())
        process.stdin.close()
        assert process.stdout.readline() == b"prediction\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_a_modest_file_is_scored_without_compiled_code(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=150_000), "g": rng.choice(list("abc"), 150_000)})
    fit = glm("y ~ x + g", rows[:99].assign(y=rng.normal(size=99)))
    fit.save(tmp_path / "model.json")
    rows.to_csv(tmp_path / "rows.csv", index_label="id")
    paths = [str(tmp_path / name) for name in ("model.json", "rows.csv", "scores.csv")]
    command = ["predict", *paths[:2], "--keep", "id", "--output", paths[2]]
    script = f"import sys, pyglm.cli; sys.exit(pyglm.cli.main({command}) or 'numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
    scores = pd.read_csv(paths[2])
    np.testing.assert_array_equal(scores["id"], rows.index)
    np.testing.assert_allclose(scores["prediction"], fit.predict(rows), atol=1e-12)


def test_a_model_becomes_sql_and_onnx(run):
    expected = load("model.json").predict(ADS, type="link")
    query = run("sql model.json customers --type link --name score")
    assert_allclose(duckdb.from_df(ADS).query("customers", query).df()["score"], expected)
    run("sql model.json customers --dialect sqlite --unseen base -o score.sql")
    written = load("model.json").to_sql("customers", "sqlite", unseen="base")
    assert Path("score.sql").read_text() == f"{written}\n"
    run("onnx model.json model.onnx --type link")
    rows = {"Age": ADS["Age"].to_numpy(float), "Gender": ADS["Gender"].to_numpy(object)}
    assert_allclose(onnxruntime.InferenceSession("model.onnx").run(None, rows)[0], expected)
    assert "overwrite an input" in run("onnx model.json model.json", 1)
    assert "overwrite an input" in run("sql model.json t -o model.json", 1)
    assert "--dialect 'db3' is not one" in run("sql model.json t --dialect db3", 1)


def test_parquet_output_keeps_the_types_of_parquet_input(run):
    rows = ADS.assign(id=[f"={i:04}" for i in range(400)], day=pd.date_range("2020", periods=400))
    rows = rows.assign(Age=ADS["Age"].where(ADS.index != 3), big=2**60 + ADS.index)
    os.mkdir("parts")
    rows[:150].to_parquet("parts/a.parquet")
    rows[150:].to_parquet("parts/b.parquet")
    run("predict model.json parts --keep-all -o scores.parquet")
    found = pd.read_parquet("scores.parquet")
    pd.testing.assert_frame_equal(found.iloc[:, :-1], pd.read_parquet("parts"))
    assert_allclose(found["prediction"], load("model.json").predict(rows), rtol=1e-14)
    rows.to_csv("rows.csv", index=False)
    run("predict model.json rows.csv --keep id --type class -o classes.PARQUET")
    found = pd.read_parquet("classes.PARQUET")
    assert found["id"].tolist() == rows["id"].tolist()
    assert_allclose(found["prediction"], load("model.json").predict(rows, "class").astype(float))
    rows[:0].to_parquet("empty.parquet")
    run("predict model.json empty.parquet --keep id -o none.parquet")
    assert pd.read_parquet("none.parquet").to_dict("list") == {"id": [], "prediction": []}


@pytest.mark.parametrize(
    ("formula", "options", "arguments"),
    [
        ("y ~ s(Age, k = 5) + increasing(Visits)", "", {}),
        ("won ~ Age | town", "-f poisson", {"family": "poisson"}),
        ("y ~ Age + (1 | town)", "--no-reml", {"reml": False}),
        (
            "won ~ Age + (1 | town)",
            "-f binomial --quadrature 9",
            {"family": "binomial", "quadrature": 9},
        ),
    ],
)
def test_grouped_and_smooth_terms(run, formula, options, arguments):
    town = np.arange(400) % 20
    y = np.sin(town) + np.sin(ADS["Age"] / 8) + np.random.default_rng(0).normal(size=400)
    rows = ADS.assign(town=town, y=y, won=(y > 0) * 1)
    rows.to_csv("rows.csv", index=False)
    fit = glm(formula, rows, **arguments)
    found = json.loads(run(f"fit rows.csv '{formula}' {options} --json --save m.json"))
    assert_allclose(list(found["coef"].values()), fit.coef, rtol=1e-6, atol=1e-9)
    assert_allclose(found["loglik"], fit.loglik)
    if "(1 |" in formula:
        assert_allclose(pd.DataFrame(found["var_corr"])["variance"], fit.var_corr()["variance"])
    if "s(" in formula:
        assert_allclose(found["edf"]["s(Age)"], fit.edf["s(Age)"], rtol=1e-6)
    assert json.loads(run("summary m.json --json")) == found
    scores = table(run("predict m.json rows.csv --no-random"))["prediction"]
    assert_allclose(scores, fit.predict(rows, random=False), rtol=1e-6)

import json
import os
import shutil
import subprocess
from io import StringIO

import numpy as np
import pandas as pd
import pytest
from lxml import html
from numpy.testing import assert_allclose

import pyglm
from pyglm import GLMError, binomial, glm, load, poisson

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)
ODD = [
    "<script>document.title='ran'</script>",
    '"><img src=x onerror="document.write(1)">',
    "é&lt;",
]


def page(fit, folder, *arguments, **options):
    fit.report(folder / "report.html", *arguments, **options)
    return html.parse(str(folder / "report.html")).getroot()


def table(root, section, caption=None):
    within = f"//figure[starts-with(figcaption, '{caption}')]" * bool(caption)
    found = root.xpath(f"//section[@id='{section}']{within}//table")[0]
    return pd.read_html(StringIO(html.tostring(found, encoding="unicode")), index_col=0)[0]


def test_the_figures_are_those_of_the_methods(policies, tmp_path):
    train, test = policies[:1000], policies[1000:]
    formula = "claims ~ ns(age, 2) + region + power + start + addNA(cut(miles, 2))"
    fit = glm(formula, train, poisson(), offset="log(years)")
    plain = fit.update(". ~ region")
    root = page(fit, tmp_path, test, by=["garage", ["fuel", "garage"]], other=plain)
    assert_allclose(table(root, "metrics"), [fit.metrics(), fit.metrics(test)], 1e-3)
    assert_allclose(table(root, "ranking", "Lift"), fit.lift(test), 1e-3)
    assert_allclose(table(root, "ranking", "Double"), fit.double_lift(plain, test), 1e-3)
    for name in ("region", "power", "garage"):
        assert_allclose(
            table(root, "actual-and-expected", name), fit.actual_expected(name, test), 1e-3
        )
    ages = table(root, "actual-and-expected", "age")
    edges = [-np.inf, *(float(band[1:].split(",")[0]) for band in ages.index[1:]), np.inf]
    assert_allclose(ages.actual, test.groupby(pd.cut(test.age, edges), observed=True).claims.sum())
    assert table(root, "actual-and-expected", "start").index[1].startswith("(2020-")
    assert table(root, "actual-and-expected", "miles").rows["(missing)"] == test.miles.isna().sum()
    assert len(table(root, "actual-and-expected", "fuel by garage")) == 4
    expected = fit.relativities().relativity["region"]
    assert_allclose(table(root, "relativities", "region").Relativity, expected, 1e-3)
    assert root.findtext(".//pre").strip() == str(fit.summary()).strip()


def test_many_levels_are_pooled(policies, tmp_path):
    rows = policies.assign(code=np.arange(len(policies)) % 600)
    root = page(glm("years ~ factor(code)", rows), tmp_path)
    found = table(root, "actual-and-expected")
    assert len(found) == 500 and found.rows["(the rest)"] == 202
    assert_allclose(
        found.se["(the rest)"],
        found.se.iloc[0] * found.expected.iloc[0] * (202 / 3) ** 0.5 / found.expected.iloc[-1],
        2e-3,
    )
    assert len(root.xpath("//section[@id='actual-and-expected']//rect")) == 30


@pytest.mark.filterwarnings("ignore::pyglm.SeparationWarning")
@pytest.mark.parametrize(
    ("formula", "family", "options", "last"),
    [
        ("years ~ 1", "gaussian", {}, "effects"),
        ("bad ~ factor(zone) * fuel + age", "binomial", {}, "odds-ratios"),
        ("I(age > 40) ~ age", "binomial", {}, "odds-ratios"),
        ("claims ~ region + age", "poisson", {"penalty": pyglm.lasso(0.01)}, "relativities"),
        ("claims ~ age", pyglm.zero_inflated(poisson()), {}, "actual-and-expected"),
        ("claims ~ s(age) + (1 | zone)", "poisson", {}, "relativities"),
        ("claims ~ age | zone + region:fuel", "poisson", {}, "relativities"),
        ("region ~ age", pyglm.multinomial(), {}, "metrics"),
        ("bad ~ age + strata(zone)", "binomial", {}, "odds-ratios"),
    ],
)
def test_every_kind_of_fit(policies, tmp_path, formula, family, options, last):
    root = page(glm(formula, policies, family, **options), tmp_path)
    assert root.xpath("//section/@id")[-2:] == [last, "summary"]
    assert not [x for x in root.xpath("//svg//@*") if "nan" in x or "inf" in x]


def test_other_sources(policies, tmp_path):
    fit = glm("bad ~ age + power", policies, binomial())
    expected = table(page(fit, tmp_path), "actual-and-expected", "age")
    fit.save(tmp_path / "model.json")
    policies.to_parquet(tmp_path / "rows.parquet")
    matrix = pyglm.glm_fit(policies[["age", "power"]], policies.bad, binomial(), add_intercept=True)
    loaded, large = load(tmp_path / "model.json"), fit.update(data=tmp_path / "rows.parquet")
    for other, rows in ((matrix, None), (large, None), (loaded, policies)):
        assert_allclose(table(page(other, tmp_path, rows), "actual-and-expected", "age"), expected)
    before = (tmp_path / "report.html").read_bytes()
    with pytest.raises(GLMError, match="Pass newdata"):
        page(loaded, tmp_path)
    assert (tmp_path / "report.html").read_bytes() == before
    with pytest.raises(GLMError, match="Cannot write"):
        fit.report(tmp_path / "absent" / "report.html")
    with pytest.raises(GLMError, match="file's path"):
        fit.report(policies)


@pytest.fixture
def odd_report(policies, tmp_path):
    rows = policies.assign(**{"</title><b>": np.resize(ODD, len(policies))})
    fit = glm("claims ~ `</title><b>` + ns(density, 2) + factor(power) * region", rows, poisson())
    return page(fit, tmp_path, title="</title><script>1</script>")


def test_text_stays_text(odd_report):
    assert not odd_report.xpath("//script | //img | //b | //link | //*[@src or @onerror]")
    assert all(link.startswith("#") for link in odd_report.xpath("//@href"))
    assert set(table(odd_report, "actual-and-expected").index) == set(ODD)


# A page that frames the report, which may run no script of its own, and measures it.
_INSPECTOR = """<iframe src="report.html" width="{width}" height="800" onload="
const page = this.contentDocument, charts = [...page.querySelectorAll('svg')];
const outside = (part, chart) => {{
  const a = part.getBoundingClientRect(), b = chart.getBoundingClientRect();
  return a.left < b.left - 1 || a.right > b.right + 1
    || a.top < b.top - 1 || a.bottom > b.bottom + 1;
}};
document.body.textContent = JSON.stringify({{
  title: page.title,
  levels: [...page.querySelectorAll('#actual-and-expected tbody th')].map(x => x.textContent),
  drawn: charts.filter(x => x.getBBox().height > 150 && x.clientWidth > 300).length,
  cut: charts.flatMap(x => [...x.children].filter(part => outside(part, x))).map(x => x.outerHTML),
  colour: getComputedStyle(page.querySelector('circle.actual')).fill,
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  foreign: page.querySelectorAll('script, img, b').length,
  loaded: this.contentWindow.performance.getEntriesByType('resource').length,
}})"></iframe>"""


@pytest.mark.skipif(BROWSER is None, reason="Chromium is not installed")
@pytest.mark.parametrize("width", [400, 1200])
def test_in_a_browser(odd_report, tmp_path, width):
    (tmp_path / "inspector.html").write_text(_INSPECTOR.format(width=width))
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync", "dump-dom"]
    flags += ["disable-background-networking", "disable-component-update"]
    flags += ["allow-file-access-from-files", f"user-data-dir={tmp_path / 'profile'}"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [BROWSER, *(f"--{flag}" for flag in flags), (tmp_path / "inspector.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout
    found = json.loads(html.fromstring(shown.decode()).text_content())
    assert set(found.pop("levels")) >= set(ODD)
    assert found == {
        "title": "</title><script>1</script>",
        "drawn": len(odd_report.xpath("//figure")),
        "cut": [],
        "colour": "rgb(31, 92, 153)",
        "overflow": 0,
        "foreign": 0,
        "loaded": 0,
    }

import re
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from pyglm import GLMError, SeparationWarning, glm, glm_fit, lasso, load, regression_table

X = " \u00d7 "


def numbers(cell):
    return [float(text) for text in re.split(r"[ (),]+", cell) if text]


def test_cells_are_rs_odds_ratios(r, births):
    fit = glm("low ~ lwt + factor(race)", births, "binomial")
    labels = {"lwt": "Weight", "race": "Race", "unused": "Unused"}
    cells = regression_table(fit, True, labels=labels, digits=3, p_values=True).cells
    rows = [("Weight", ""), ("Race", "1"), ("Race", "2"), ("Race", "3"), ("N", ""), ("AIC", "")]
    assert list(cells.index) == rows
    assert cells.to_dict("list") == {
        "OR (95% CI)": [r["cells"][0], "Ref.", *r["cells"][1:], "189", r["aic"]],
        "p": [r["p"][0], "", *r["p"][1:], "", ""],
    }


def test_models_are_aligned_by_variable_and_level(births):
    births = births.assign(race=births.race.map({1: "w", 2: "b", 3: "o"}))
    fits = {
        "A": glm("bwt ~ race * smoke", births),
        "B": glm("bwt ~ smoke * race + log(age)", births),
        "C": glm("bwt ~ race", births.assign(race=pd.Categorical(births.race, list("wbo")))),
        "D": glm("bwt ~ 0 + race", births),
    }
    table = regression_table(fits, labels={"age": "Age"}, statistics=[], digits=6, level=0.9)
    a, b, c, d = (table.cells[f"{title}: Estimate (90% CI)"] for title in fits)
    variables = ["(Intercept)", "race", "smoke", "log(age)", f"race{X}smoke"]
    assert list(a.index.unique("variable")) == variables
    assert (a["race", "b"], c["race", "w"], a["log(age)", ""]) == ("Ref.", "Ref.", "")
    for cell, title, name in [
        (a[f"race{X}smoke", "w"], "A", "racew:smoke"),
        (b[f"race{X}smoke", "w"], "B", "smoke:racew"),
        (c["race", "b"], "C", "raceb"),
        (d["race", "b"], "D", "raceb"),
    ]:
        expected = fits[title].tidy(level=0.9).loc[name, ["estimate", "lower", "upper"]]
        assert numbers(cell) == pytest.approx(list(expected), abs=1e-6)


@pytest.mark.parametrize(
    ("formula", "family", "options", "headings"),
    [
        ("bwt ~ factor(race) * factor(ui) + poly(age, 2):smoke", "gaussian", {}, ["exp(Estimate)"]),
        ("low ~ C(race, Sum) + relevel(factor(ui), '1')", "binomial", {}, ["OR"]),
        ("race ~ age + factor(smoke)", "multinomial", {}, ["2: OR", "3: OR"]),
        ("ftv ~ age", "zero_inflated", {"zero": "~ factor(smoke)"}, ["count: RR", "zero: OR"]),
    ],
)
def test_every_coefficient_is_shown_once(births, tmp_path, formula, family, options, headings):
    fit = glm(formula, births, family, **options)
    cells = regression_table(fit, statistics=[], digits=8, vcov="HC0").cells.to_numpy().T.ravel()
    shown = [numbers(cell) for cell in cells if cell not in ("", "Ref.")]
    expected = fit.tidy(vcov="HC0")[["estimate", "lower", "upper"]].to_numpy()
    assert np.sort(shown, 0) == pytest.approx(np.sort(expected, 0), abs=1e-8)
    fit.save(tmp_path / "fit.json")
    ratios = regression_table(load(tmp_path / "fit.json"), True).cells
    assert list(ratios) == [f"{heading} (95% CI)" for heading in headings]
    assert ratios.equals(regression_table(fit, True).cells)


def test_a_variable_called_n_is_not_the_count(births):
    cells = regression_table(glm("bwt ~ N", births.assign(N=births.age))).cells
    assert list(cells.index.unique(0)) == ["(Intercept)", "N", "N (model)", "AIC"]


def test_a_part_without_a_factor_has_no_reference_for_it(births):
    fit = glm("ftv ~ age", births, "zero_inflated", zero="~ factor(smoke)")
    assert list(regression_table(fit).cells.loc["smoke", "0"]) == ["", "Ref."]


@pytest.mark.parametrize("scale", 10.0 ** np.arange(-12, 13, 3))
def test_default_digits_show_the_interval_in_any_units(births, scale):
    fit = glm("low ~ x", births.assign(x=births.lwt * scale), "binomial")
    expected = fit.tidy().loc["x", ["estimate", "lower", "upper"]]
    shown = numbers(regression_table(fit).cells.iloc[1, 0])
    assert shown == pytest.approx(list(expected), abs=(expected.upper - expected.lower) / 4)


def test_estimates_without_intervals(births):
    with pytest.warns(SeparationWarning):
        fit = glm("low ~ age + I(2 * age) + I(bwt < 1500)", births, "binomial")
    assert list(regression_table(fit, True).cells.iloc[1:4, 0]) == ["Aliased", "Ref.", "Inf"]
    shrunk = glm_fit(births[["age", "lwt"]], births.low, "binomial", penalty=lasso(10))
    cells = regression_table([shrunk, shrunk], [True, False], statistics=["nobs", "aic"]).cells
    assert list(cells) == ["Model 1: OR", "Model 2: Estimate"]
    assert cells.loc[["age", "N"]].to_numpy().tolist() == [["1.00", "0.00"], ["189", "189"]]
    assert list(cells.index.unique(0)) == ["age", "lwt", "N"]


AWKWARD = [
    "<b>a</b> & &amp; <!-- c",
    "a | b \\| c \\",
    "_a_ *b* `c` ~~d~~ ^e^ @f {#g}",
    "$x$ 5% #1 \\textbf{a} -- b",
    "[a](b) ![c](d) <a@b.c> <1@b.c>",
    "*",
    "007",
    "1e3",
    "\u00e9\u4e2d",
]


@pytest.fixture(scope="module")
def awkward():
    """A table with such text as its levels, labels and titles."""
    rng, levels = np.random.default_rng(0), [*AWKWARD, "two\nlines\x00"]
    data = pd.DataFrame(rng.normal(size=(100, len(AWKWARD) + 1))).add_prefix("x")
    data["g"] = pd.Categorical(levels * 10, levels)
    fit, labels = glm(f"x{len(AWKWARD)} ~ .", data), {f"x{i}": t for i, t in enumerate(AWKWARD)}
    return regression_table(dict.fromkeys(AWKWARD, fit), labels=labels, p_values=True)


def check_texts(grid):
    texts = [text.strip() for row in grid for text in row]
    for text in AWKWARD:
        assert texts.count(text) == 2, text
        assert f"{text}: Estimate (95% CI)" in texts
    assert "two lines" in texts


def html_grid(html):
    rows = list(ElementTree.fromstring(html).iter("tr"))
    assert not any(len(cell) for row in rows for cell in row)
    return [[cell.text or "" for cell in row] for row in rows]


def test_names_stay_text_in_print_and_html(awkward):
    with pd.option_context("display.max_colwidth", 8, "display.max_rows", 4):
        assert all(repr(awkward).count(text) >= 3 for text in AWKWARD)
        check_texts(html_grid(awkward.to_html()))
        check_texts(html_grid(awkward._repr_html_()))


def test_names_stay_text_in_markdown(awkward):
    from markdown_it import MarkdownIt

    text = awkward.to_markdown()
    assert not set(text) & set("$~^@{")
    check_texts(html_grid(MarkdownIt().enable(["table", "strikethrough"]).render(text)))


def test_names_stay_text_in_word(awkward, tmp_path):
    import docx

    awkward.to_docx(tmp_path / "table.docx")
    (table,) = docx.Document(str(tmp_path / "table.docx")).tables
    check_texts([[cell.text for cell in row.cells] for row in table.rows])


def test_names_stay_text_in_latex(awkward):
    symbols = {r"\textbackslash{}": "\\", r"\textbar{}": "|", r"\textasciitilde{}": "~"}
    symbols |= {r"\textasciigrave{}": "`", r"\^{}": "^", "{[}": "[", "{*}": "*", "-{}": "-"}
    symbols |= {rf"\ensuremath{{{c}}}": c for c in "<>"} | {f"\\{c}": c for c in "&%$#_{}"}
    escaped = re.compile("|".join(map(re.escape, symbols)))
    lines = [line for line in awkward.to_latex().splitlines() if line.endswith(r"\\")]
    grid = [re.split(r"(?<!\\)&", line.removesuffix(r"\\")) for line in lines]
    assert {len(row) for row in grid} == {awkward.cells.shape[1] + 2}
    assert not re.search(r"[\\&%$#_{}~^<>|`[*]|--", escaped.sub("", " ".join(np.ravel(grid))))
    check_texts([[escaped.sub(lambda m: symbols[m[0]], cell) for cell in row] for row in grid])


def test_edits_show_and_an_empty_table_prints(births):
    table = regression_table(glm("bwt ~ age", births))
    table.cells.loc[("Sites", ""), :] = 3
    assert re.search(r"\| Sites +\| +3 \|", table.to_markdown())
    empty = regression_table(glm("low ~ 1", births, "binomial"), True, statistics=[])
    assert all("OR" in text for text in (repr(empty), empty.to_html(), empty.to_latex()))


def test_only_files_need_the_extra(births, monkeypatch, tmp_path):
    table = regression_table(glm("bwt ~ age", births))
    with pytest.raises(GLMError, match="Cannot write"):
        table.to_docx(tmp_path / "absent" / "table.docx")
    for module in ("tabulate", "docx"):
        monkeypatch.setitem(sys.modules, module, None)
    assert "age" in repr(table) and "age" in table.to_html()
    for write in (table.to_markdown, table.to_latex, lambda: table.to_docx(tmp_path / "t.docx")):
        with pytest.raises(GLMError, match=r"\[tables\]"):
            write()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exponentiate": [True, False]}, "exponentiate= must be"),
        ({"labels": ["Age"]}, "labels= must map"),
        ({"statistics": "AIC"}, "Did you mean 'aic'"),
        ({"digits": -1}, "digits=-1"),
        ({"digits": 10**9}, "17 at most"),
        ({"level": 95}, "level=95"),
    ],
)
def test_bad_arguments(births, options, message):
    with pytest.raises(GLMError, match=message):
        regression_table(glm("bwt ~ age", births), **options)

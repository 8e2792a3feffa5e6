"""The manual's examples run: `python` blocks in order, and `pycon` blocks with their output."""

import doctest
import re
from pathlib import Path

import pytest

import pyglm

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|pycon)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    p
    for p in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if BLOCK.search(p.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    names = {"__name__": "__main__"}
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    for kind, code in BLOCK.findall(page.read_text("utf-8")):
        if kind == "python":
            exec(compile(code, str(page), "exec"), names)
            continue
        code = re.sub(r"\n(?=\n+(?!>>>)[^\n])", "\n<BLANKLINE>", code)
        test = doctest.DocTestParser().get_doctest(code, names, page.name, str(page), 0)
        assert runner.run(test, clear_globs=False).failed == 0
        names = test.globs


def test_the_api_reference_has_every_public_name():
    listed = re.findall(
        r"^::: \S+\.(\w+)$", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE
    )
    assert set(pyglm.__all__) <= set(listed)

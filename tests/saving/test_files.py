"""What a file holds and leaves out, and what becomes of one that is not as it was written."""

import json
import os
import stat
from functools import reduce
from operator import getitem

import numpy as np
import pytest

from pyglm import GLMError, glm, glm_fit, load
from pyglm.datasets import simulated_ads

ADS = simulated_ads()


@pytest.fixture
def path(tmp_path):
    formula = "Purchased ~ ns(Age, 2) + C(Gender, Sum) + log(EstimatedSalary) + cut(Visits, 2)"
    glm(formula, ADS, "binomial", offset="scale(Visits) / 9").save(tmp_path / "model.json")
    return tmp_path / "model.json"


def edit(path, change):
    """Change a file on purpose, as one may who also removes its checksum."""
    content = json.loads(path.read_text())
    del content["sha256"]
    change(content)
    (edited := path.with_name("edited.json")).write_text(json.dumps(content))
    return edited


@pytest.mark.parametrize("n", [12, 500])
def test_no_row_is_saved(n, tmp_path):
    x, z, y, w, offset = (np.random.default_rng(n).uniform(1, 2, (5, n))).tolist()

    def same(values):
        return list(values)

    rows = {"x": x, "y": y, "secret": ["unused"] * n}
    given = {"weights": w, "offset": offset, "subset": list(range(1, n))}
    fits = [glm_fit(np.c_[x, z], y, **given), glm("y ~ x + z + I(z^2)", rows, **given)]
    for fit in (*fits, glm("y ~ same(x) + same(z)", rows, **given)):
        fit.save(tmp_path / "model.json")
        text = (tmp_path / "model.json").read_text()
        assert not [value for value in (*x, *z, *y, *w, *offset, "unused") if str(value) in text]


@pytest.mark.parametrize(
    "ask",
    [
        lambda fit: fit.fitted,
        lambda fit: fit.residuals(),
        lambda fit: fit.predict(),
        lambda fit: fit.vcov(type="HC3"),
        lambda fit: fit.influence(),
    ],
)
def test_what_needs_rows_says_so(ask, path):
    with pytest.raises(GLMError, match="needs the rows"):
        ask(load(path))


def test_a_newer_version_is_refused(path):
    path.write_text(path.read_text().replace('"version": 3', '"version": 99'))
    with pytest.raises(GLMError, match=r"version 99.*Upgrade"):
        load(path)


def test_a_changed_digit_is_noticed(path):
    path.write_text(path.read_text().replace('"observations": 400', '"observations": 401'))
    with pytest.raises(GLMError, match="damaged"):
        load(path)


def test_spacing_line_ends_and_the_order_of_keys_do_not_matter(path):
    before = load(path).predict(ADS)
    text = json.dumps(json.loads(path.read_text()), indent=7, sort_keys=True)
    path.write_text(text, "utf-8-sig", newline="\r\n")
    assert load(path).predict(ADS).equals(before)


@pytest.mark.parametrize(
    "content", [b"", b"[]", b"{}", b"x,y\n1,2\n", b"\x80\x04\x95", b"[" * 10**5]
)
def test_other_files_are_refused(content, path):
    path.write_bytes(content)
    with pytest.raises(GLMError, match=r"model\.json.*not a (saved )?model"):
        load(path)


def test_a_truncated_or_absent_file_is_refused(path):
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(GLMError, match="damaged"):
        load(path)
    with pytest.raises(GLMError, match=r"Cannot read.*No such file"):
        load(path.with_name("absent.json"))


def places(value, at=()):
    items = value.items() if isinstance(value, dict) else enumerate(value[:4])
    for key, item in items:
        yield (*at, key)
        if isinstance(item, dict | list):
            yield from places(item, (*at, key))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "wrong", [..., None, "text", -1, 10**400, [[]], {"number": "NaN"}], ids=type
)
def test_any_wrong_field_gives_a_clear_error_or_a_working_model(wrong, path):
    refused, every = 0, [at for at in places(json.loads(path.read_text())) if at != ("sha256",)]
    for *parents, key in every:

        def change(content, parents=parents, key=key):
            holder = reduce(getitem, parents, content)
            holder.__delitem__(key) if wrong is ... else holder.__setitem__(key, wrong)

        try:
            loaded = load(edit(path, change))
            assert len(loaded.predict(ADS[:3], se_fit=True)) == 3
            assert "Coefficients" in str(loaded.summary())
        except GLMError:
            refused += 1
    assert refused > len(every) / 2


@pytest.mark.parametrize(
    "code",
    [
        "open(FILE, 'w')",
        "eval('open(' + FILE + ')')",
        "__import__('os').mkdir(FILE)",
        "os.mkdir(FILE)",
        "np.save(FILE, Age)",
        "np.lib.npyio.save(FILE, Age)",
        "pd.Series(Age).to_csv(FILE)",
        "Age.to_csv(FILE)",
        "I(Age).to_csv(FILE)",
        "given.__globals__['os'].mkdir(FILE)",
        "given(Age).to_csv(FILE)",
        "getattr(Age, 'to_csv')(FILE)",
        "str.format('{0.__class__}', Age)",
        "[open][0](FILE, 'w')",
    ],
)
@pytest.mark.parametrize("needs", [["given"], ["given", "os", "np", "pd", "open"]])
def test_a_file_cannot_run_code(code, needs, path):
    made = path.with_name("made.npy")
    offset = {"expression": code.replace("FILE", repr(str(made))), "needs": needs}
    edited = edit(path, lambda content: content["model"].update(offset_argument=offset))
    with pytest.raises(
        GLMError, match=r"no (function|column|object)|may not use|cannot be used|holds no code"
    ):
        load(edited, {"given": lambda x: x, "np": np, "os": os}).predict(ADS)
    assert not made.exists()


def test_a_file_cannot_have_a_function_called_as_a_family(path):
    calls = []
    own = {"class": "note", "parameters": {"what": 1}, "probe": []}
    edited = edit(path, lambda content: content["family"].update(own))
    with pytest.raises(GLMError, match="differs"):
        load(edited, {"note": lambda **given: calls.append(given)})
    assert not calls


@pytest.mark.parametrize("term", ["Gender.str.lower()", "Age.clip(20, 50)", "I(Age).abs()"])
def test_a_model_that_could_not_predict_once_loaded_is_not_saved(term, tmp_path):
    with pytest.raises(GLMError, match="cannot be saved"):
        glm(f"Visits ~ {term}", ADS).save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_the_earlier_file(path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(GLMError, match=r"Cannot write.*No space"):
        glm("Visits ~ Age", ADS).save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("name", ["absent/model.json", "."])
def test_an_unwritable_path_is_named(name, tmp_path):
    with pytest.raises(GLMError, match="Cannot write"):
        glm("Visits ~ Age", ADS).save(tmp_path / name)


@pytest.mark.skipif(os.name != "posix", reason="links and modes")
def test_saving_again_keeps_links_and_permissions(path):
    path.chmod(0o600)
    (link := path.with_name("latest.json")).symlink_to(path)
    glm("Visits ~ Age", ADS).save(link)
    assert link.is_symlink() and load(path).formula == "Visits ~ Age"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600

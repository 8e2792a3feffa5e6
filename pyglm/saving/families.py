"""Families and links in a saved model."""

from inspect import signature
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.errors import GLMError
from pyglm.families import FAMILIES, Family, VectorFamily
from pyglm.families.dispersion import ModelledDispersion, with_dispersion
from pyglm.families.link import Link
from pyglm.families.links import LINKS, as_link
from pyglm.families.power_links import power
from pyglm.saving.record import Record, is_constant
from pyglm.saving.supplied import Supplied

# Where the user's own classes are evaluated, to tell later whether they are still the same.
_PROBES = np.array([0.125, 0.5, 0.875, 3.0])
_MODELLED = "modelled_dispersion"  # the name of a family that `dispersion=` has wrapped


def write_family(family: Family) -> dict[str, Any]:
    link = write_link(family.link)
    if isinstance(family, ModelledDispersion):
        return {"name": _MODELLED, "parameters": _write_parameters(family), "link": link}
    if FAMILIES.get(family.name) is type(family):
        return {"name": family.name, "parameters": _write_parameters(family), "link": link}
    return {**_write_own(family, family.parameters()), "link": link}


def read_family(record: Record, supplied: Supplied) -> Family:
    link = read_link(record.record("link"), supplied)
    if record.has("class"):
        family: Family = _read_own(record, supplied, Family, link)
        return family
    if record.text("name") == _MODELLED:
        plain = read_family(record.record("parameters").record("family"), supplied)
        return with_dispersion(plain, True)
    return FAMILIES[record.choice("name", *FAMILIES)](
        **_read_parameters(record.record("parameters"), supplied), link=link
    )


def _write_parameters(family: Family) -> dict[str, Any]:
    """One of them may be the family that this one is built on."""
    return {
        k: write_family(v) if isinstance(v, Family) else v for k, v in family.parameters().items()
    }


def _read_parameters(record: Record, supplied: Supplied) -> dict[str, Any]:
    return {
        name: read_family(record.record(name), supplied)
        if name == "family"
        else record.constant(name)
        for name in record.fields
    }


def write_link(link: Link) -> dict[str, Any]:
    if LINKS.get(link.name) == link:
        return {"name": link.name}
    if link.exponent is not None and power(link.exponent) == link:
        return {"name": "power", "exponent": link.exponent}
    return _write_own(link, {})


def read_link(record: Record, supplied: Supplied) -> Link:
    if record.has("class"):
        return as_link(_read_own(record, supplied, Link))
    name = record.choice("name", *LINKS, "power")
    return power(record.number("exponent")) if name == "power" else LINKS[name]


def _write_own(own: Family | Link, declared: dict[str, Any]) -> dict[str, Any]:
    """The class's name, with those of its arguments that it keeps under their own names."""
    kept = {
        name: vars(own)[name]
        for name in signature(type(own).__init__).parameters.keys() & vars(own)
    }
    parameters = {k: v for k, v in sorted((kept | declared).items()) if is_constant(v)}
    return {"class": type(own).__name__, "parameters": parameters, "probe": _probe(own)}


def _read_own(record: Record, supplied: Supplied, base: type, link: Link | None = None) -> Any:
    name, parameters = record.text("class"), record.constants("parameters")
    own = supplied.get(name, base.__name__.lower())
    advice = f"Pass the {base.__name__} that the fit had: functions={{{name!r}: {name}(...)}}."
    if isinstance(own, type) and issubclass(own, base):
        if link is not None and "link" in signature(own.__init__).parameters:
            parameters["link"] = link
        try:
            own = own(**parameters)
        except TypeError as error:
            raise GLMError(f"{name} could not be built ({error}). {advice}") from None
    same = isinstance(own, Family | Link) and isinstance(own, base)
    if not (same and _agree(_probe(own), record.labels("probe", (int, float)))):
        raise GLMError(f"The {name} that was passed differs from the saved model's. {advice}")
    return own


def _probe(own: Family | Link) -> Array:
    if isinstance(own, VectorFamily):  # its means, as far as its predictors need no classes
        eta = np.tile(_PROBES, (max(len(own.predictors()), 2), 1))
        with np.errstate(all="ignore"):
            return np.ravel(own.mean(eta))
    unknown = getattr(own, "theta", 0) is None
    parts = [own.linkinv] + ([own.variance] if isinstance(own, Family) and not unknown else [])
    with np.errstate(all="ignore"):
        return np.concatenate([np.broadcast_to(f(_PROBES.copy()), _PROBES.shape) for f in parts])


def _agree(found: Array, saved: tuple[float, ...]) -> bool:
    return len(found) == len(saved) and np.allclose(found, saved, 1e-9, 0, equal_nan=True)

"""The built-in links, by name."""

from pyglm.errors import GLMError, check_choice
from pyglm.families.link import Link
from pyglm.families.power_links import identity, inverse, inverse_squared, log, sqrt
from pyglm.families.probability_links import cauchit, cloglog, logit, loglog, probit

_BUILT_IN = (identity, log, logit, probit, cloglog, loglog, cauchit, inverse, inverse_squared, sqrt)
LINKS: dict[str, Link] = {link.name: link for link in _BUILT_IN}
LINKS["inverse_squared"] = inverse_squared

LinkLike = Link | type[Link] | str


def as_link(link: LinkLike) -> Link:
    """A link from an instance, its class or its name."""
    if isinstance(link, str):
        check_choice("link", link.lower(), LINKS)
        return LINKS[link.lower()]
    if isinstance(link, type) and issubclass(link, Link):
        return link()
    if not isinstance(link, Link):
        raise GLMError(f"link={link!r} is not a link. Pass a name such as 'log', or a Link.")
    return link

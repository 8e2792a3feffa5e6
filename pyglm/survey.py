"""How a sample was drawn."""

from dataclasses import dataclass, field
from typing import Any

from pyglm.errors import GLMError, check_choice
from pyglm.r_names import explaining

REPLICATE_TYPES = ("BRR", "Fay", "JK1", "JKn", "bootstrap", "successive-difference", "other")


@dataclass(frozen=True, repr=False, eq=False)
class Survey:
    """A survey's design. `survey` makes one.

    >>> survey("weight", ids="school", strata="district")
    survey(weights='weight', ids='school', strata='district')
    """

    weights: Any = None
    ids: Any = None
    strata: Any = None
    fpc: Any = None
    replicates: Any = None
    type: str | None = None
    scale: float | None = None
    rscales: Any = None
    rho: float | None = None
    mse: bool = False
    text: str = field(default="", kw_only=True)  # all that a saved model keeps

    def __repr__(self) -> str:
        def shown(value: object) -> str:
            names = isinstance(value, list) and len(value) < 5 and {*map(type, value)} == {str}
            return repr(value) if names or isinstance(value, str | int | float) else "<values>"

        given = {
            k: v for k, v in vars(self).items() if k != "text" and v is not None and v is not False
        }
        return self.text or f"survey({', '.join(f'{k}={shown(v)}' for k, v in given.items())})"


@explaining
def survey(
    weights: Any = None,
    ids: Any = None,
    strata: Any = None,
    fpc: Any = None,
    *,
    replicates: Any = None,
    type: str | None = None,
    scale: float | None = None,
    rscales: Any = None,
    rho: float | None = None,
    mse: bool = False,
) -> Survey:
    """A design for `glm(..., design=)`, as R's `svydesign` and `svrepdesign` describe one.

    Each of the first four is a column's name or its values.

    Args:
        weights: Sampling weights, or an expression such as `"1 / prob"`. Without them they follow
            from `fpc`, or else are equal.
        ids: The primary sampling units, which are nested in the strata; or a list, for each stage.
        strata: The strata of the first stage.
        fpc: The number of units in each stratum's population, or the fraction that was sampled;
            or a list, for each stage.
        replicates: In place of `ids`, `strata` and `fpc`, replicate weights that include the
            sampling weights: a list of names, a regular expression, or a table.
        type: How they were made: `"BRR"`, `"Fay"` (with `rho`), `"JK1"`, `"JKn"` (with `rscales`),
            `"bootstrap"`, `"successive-difference"`, or `"other"` (with `scale`).
        scale: The multiplier of the sum of squares over replicates, in place of the type's.
        rscales: A further multiplier for each replicate.
        rho: Fay's coefficient.
        mse: Whether to centre the replicates on the estimates, and not on their own mean.

    >>> sample = ads.assign(weight=1 + ads["Visits"], shop=np.arange(400) % 40)
    >>> glm("Purchased ~ Age", sample, binomial(), design=survey("weight", "shop")).df_residual
    38
    """
    if replicates is None:
        if mse or any(option is not None for option in (type, scale, rscales, rho)):
            raise GLMError("type=, scale=, rscales=, rho= and mse= belong to replicates=.")
    elif weights is None or any(option is not None for option in (ids, strata, fpc)):
        raise GLMError("replicates= needs weights=, and takes the place of ids=, strata= and fpc=.")
    check_choice("type", type, (None, *REPLICATE_TYPES))
    for kind, name, value in (
        ("Fay", "rho", rho),
        ("JKn", "rscales", rscales),
        ("other", "scale", scale),
    ):
        if type == kind and value is None:
            raise GLMError(f"type={kind!r} needs {name}=, which the survey's documentation gives.")
    if not ((rho is None or 0 <= rho < 1) and (scale is None or 0 < scale < float("inf"))):
        raise GLMError(f"rho={rho!r} must be from 0 to below 1, and scale={scale!r} positive.")
    return Survey(weights, ids, strata, fpc, replicates, type, scale, rscales, rho, mse)

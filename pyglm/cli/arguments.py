"""The commands' arguments and help."""

from argparse import (
    Action,
    ArgumentParser,
    BooleanOptionalAction,
    RawDescriptionHelpFormatter,
    _ArgumentGroup,
)
from collections.abc import Callable
from typing import Any, NoReturn

import pyglm
from pyglm.cli.messages import one_line
from pyglm.families import FAMILIES
from pyglm.families.links import LINKS

_EXAMPLES = {
    "fit": """\
  pyglm fit ads.csv "Purchased ~ Age + Gender" --family binomial --save model.json
  pyglm fit "claims/*.parquet" "n ~ ns(age, 3) + region" -f poisson --offset "log(years)"
  pyglm fit visits.csv "n ~ s(age) + (1 | clinic)" -f poisson
""",
    "predict": """\
  pyglm predict model.json new.csv --keep id --se --output scores.csv
""",
    "sql": """\
  pyglm sql model.json policies --dialect postgres --unseen average --output score.sql
""",
    "onnx": """\
  pyglm onnx model.json model.onnx
""",
    "summary": """\
  pyglm summary model.json --json
""",
}
_DATA = "CSV (also compressed) or Parquet files, a glob, or - for standard input"
_MODEL = "a file from fit --save, or from fit.save() in Python"


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation in a script would break as soon as another option shared its letters.
        super().__init__(**options, formatter_class=RawDescriptionHelpFormatter, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"pyglm: error: {one_line(message)}. See {self.prog} --help.\n")


def parser() -> ArgumentParser:
    top = _Parser(
        prog="pyglm",
        description="Fit generalised linear models to files, as R's glm() does.",
        epilog="examples:\n" + "".join(_EXAMPLES.values()),
    )
    top.add_argument("--version", action="version", version=f"pyglm {pyglm.__version__}")
    commands = top.add_subparsers(title="commands", required=True)

    def command(name: str, module: str, usage: str, purpose: str) -> ArgumentParser:
        found = commands.add_parser(
            name,
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}.",
            usage=f"pyglm {name} {usage} [options]",
            epilog="examples:\n" + _EXAMPLES[name],
        )
        found.set_defaults(command=f"pyglm.cli.{module}:{name}")  # so that help is quick
        return found

    _fit(command("fit", "fitting", "DATA FORMULA", "fit a model and print its summary"))
    _predict(command("predict", "scoring", "MODEL DATA", "write a saved model's predictions"))
    _sql(command("sql", "exporting", "MODEL TABLE", "write a saved model as a SQL query"))
    _onnx(command("onnx", "exporting", "MODEL FILE", "write a saved model in the ONNX format"))
    summary = command("summary", "fitting", "MODEL", "print a saved model's summary")
    summary.add_argument("model", metavar="MODEL", help=_MODEL)
    summary.add_argument("--json", action="store_true", help="print one JSON object")
    return top


def _fit(command: ArgumentParser) -> None:
    add = command.add_argument
    add("data", metavar="DATA", nargs="+", help=_DATA)
    add("formula", metavar="FORMULA", help='in quotes, such as "y ~ x + log(z) * group"')
    add("--save", metavar="FILE", help="save the model as JSON, without its rows")
    add("--json", action="store_true", help="print one JSON object in place of the summary")
    _model(command.add_argument_group("the model").add_argument)
    _further(command.add_argument_group("further linear predictors").add_argument)
    _random(command.add_argument_group("random effects").add_argument)
    _covariance(command.add_argument_group("standard errors").add_argument)
    _penalty(command.add_argument_group("penalties"))
    _reading(command.add_argument_group("reading DATA").add_argument)
    add = command.add_argument_group("computing").add_argument
    add("--method", default="iwls", help="iwls (the default), firth, gd, sgd or lbfgs")
    add("--max-iter", metavar="N", type=int, help="the most iterations to take")
    add("--tolerance", metavar="T", type=float, help="the step at which to stop")
    add("--threads", metavar="N", type=int, help="by default one for each core")
    add("--memory", metavar="BYTES", type=float, help="of rows to hold before spilling to disk")
    add("--device", metavar="D", help="cuda, to fit on a GPU")


def _model(add: Callable[..., Action]) -> None:
    add(
        "-f",
        "--family",
        metavar="F",
        default="gaussian",
        help=f"{', '.join(FAMILIES)}; or one within another, such as "
        '"zero_inflated(negative_binomial)" (default: gaussian)',
    )
    add(
        "--link",
        metavar="L",
        help=f"{', '.join(LINKS)}, or a number k for mu^k (default: the family's)",
    )
    add("--theta", metavar="T", type=float, help="negative_binomial's theta (default: estimated)")
    add("--var-power", metavar="P", type=float, help="tweedie's variance power (default: 1.5)")
    add("--variance", metavar="V", help="quasi's variance: constant, mu(1-mu), mu, mu^2 or mu^3")
    add("--weights", metavar="W", help="prior weights: a column or an expression")
    add("--freq-weights", metavar="W", help="how many observations each row stands for")
    add("--offset", metavar="O", help='a column or an expression, such as "log(exposure)"')
    add("--subset", metavar="S", help='the rows to use, such as "age > 30"')
    add(
        "--na-action",
        choices=["omit", "fail"],
        default="omit",
        help="for rows with a missing value",
    )
    add(
        "--contrasts",
        metavar="FACTOR=CODING",
        action="append",
        default=[],
        help="sum, helmert, poly, diff or SAS (repeatable)",
    )
    add(
        "--bounds",
        metavar="NAME=LOWER:UPPER",
        action="append",
        default=[],
        help="of a coefficient or term; either end may be empty, as in x=0: (repeatable)",
    )


def _further(add: Any) -> None:
    add("--zero", metavar="TERMS", help='of a zero_inflated or hurdle zero part, such as "~ z"')
    add("--dispersion", metavar="TERMS", help="of the log dispersion, precision or theta")
    add("--nominal", metavar="TERMS", help="of an ordinal model, without proportional odds")


def _random(add: Callable[..., Action]) -> None:
    add(
        "--reml",
        action=BooleanOptionalAction,
        help="maximise the restricted likelihood (default: in a linear model)",
    )
    add("--quadrature", metavar="N", type=int, help="Gauss-Hermite nodes (default: 1, for Laplace)")


def _covariance(add: Any) -> None:
    add("--vcov", choices=["HC0", "HC1", "HC2", "HC3", "HAC"], help="robust standard errors")
    add("--cluster", metavar="COLUMN", action="append", help="clustered ones (repeatable)")
    add(
        "--correlation",
        choices=["exchangeable", "ar1", "unstructured", "independence"],
        help="with --cluster, the working correlation of a GEE",
    )
    add("--time", metavar="COLUMN", help="which orders a cluster's rows for it")


def _penalty(group: _ArgumentGroup) -> None:
    add = group.add_mutually_exclusive_group().add_argument
    for name in ("ridge", "lasso", "elastic-net"):
        add(f"--{name}", metavar="LAMBDA", type=float, help=f"the strength of the {name} penalty")
    add = group.add_argument
    add(
        "--l1-ratio",
        metavar="R",
        type=float,
        help="the elastic net's share of lasso (default: 0.5)",
    )
    add("--no-standardize", action="store_true", help="penalise columns in their own units")


def _predict(command: ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help=_MODEL)
    add("data", metavar="DATA", nargs="+", help=_DATA)
    add("-o", "--output", metavar="FILE", help="a .csv or .parquet file (default: standard output)")
    add(
        "--type",
        choices=["response", "link", "class", "terms", "count", "zero", "dispersion"],
        default="response",
        help="the mean (the default), linear predictor, likeliest label, terms' shares, or a part",
    )
    add("--se", action="store_true", help="add standard errors and confidence intervals")
    add("--level", metavar="P", type=float, help="the intervals' level (default: 0.95)")
    add(
        "--keep",
        metavar="COLUMN",
        action="append",
        default=[],
        help="copy this column to the output (repeatable)",
    )
    add("--keep-all", action="store_true", help="copy every column")
    _new_rows(add, ["error", "nan", "base", "average"])
    _reading(command.add_argument_group("reading DATA").add_argument)


def _new_rows(add: Callable[..., Action], unseen: list[str]) -> None:
    add("--offset", metavar="O", help="a column or an expression, in place of the model's offset")
    add(
        "--unseen",
        choices=unseen,
        default=unseen[0],
        help="for a level that the fit did not see (default: %(default)s)",
    )
    add("--no-random", dest="random", action="store_false", help="leave out the random effects")


def _sql(command: ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help=_MODEL)
    add("table", metavar="TABLE", help="the table or view to score, such as sales.policies")
    add(
        "--dialect",
        metavar="D",
        default="duckdb",
        help="duckdb (the default), sqlite, postgres or another of sqlglot's",
    )
    add("-o", "--output", metavar="FILE", help="the file to write (default: standard output)")
    _exported(add)


def _onnx(command: ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help=_MODEL)
    add("file", metavar="FILE", help="the file to write")
    add("--missing", metavar="TEXT", default="", help="stands for a missing label (default: empty)")
    _exported(add)


def _exported(add: Callable[..., Action]) -> None:
    add(
        "--type",
        choices=["response", "link", "class", "count", "zero", "dispersion"],
        help="the mean (the default), linear predictor, likeliest label, or a part",
    )
    add("--name", help="of the result (default: prediction)")
    _new_rows(add, ["nan", "base", "average"])


def _reading(add: Callable[..., Action]) -> None:
    add("--sep", metavar="CHAR", help=r"the separator of fields, \t for tabs (default: detected)")
    add("--decimal", metavar="CHAR", help="the decimal mark (default: .)")
    add("--thousands", metavar="CHAR", help="the mark between thousands")
    add("--encoding", metavar="NAME", help="such as cp1252 or utf-16 (default: utf-8)")
    add("--skip", metavar="N", type=int, help="the lines above the header (default: detected)")
    add(
        "--na",
        metavar="TEXT",
        action="append",
        help="one more spelling of a missing value (repeatable)",
    )
    add("--text", metavar="COLUMN", action="append", help="read this column as labels (repeatable)")
    add(
        "--names",
        metavar="A,B,...",
        type=lambda text: text.split(","),
        help="the columns' names, if there is no header",
    )
    add("--sheet", metavar="NAME", help="a workbook's sheet (default: the first)")
    add("--tz", metavar="ZONE", help="the time zone of times with UTC offsets")
    add(
        "--date-format",
        metavar="FORMAT",
        help="of dates not written year first, such as %%d/%%m/%%Y or serial",
    )

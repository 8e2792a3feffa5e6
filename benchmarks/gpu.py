"""Logistic regression on rows that are already on a GPU, beside a tuned PyTorch L-BFGS."""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch

import pyglm
from benchmarks.multinomial import read_fashion
from benchmarks.timing import best_time


def logistic_rows(
    n: int, p: int, chained: bool, seed: int, device: str
) -> tuple[torch.Tensor, torch.Tensor]:
    """Columns of mixed scales. All share one factor, or each has correlation 0.8 with the last."""
    torch.manual_seed(seed)
    where = {"dtype": torch.float64, "device": device}
    apart = (torch.arange(p, **where)[:, None] - torch.arange(p, **where)).abs()
    correlation = 0.8**apart if chained else 0.36 ** apart.sign()
    X = torch.randn(n, p, **where) @ torch.linalg.cholesky(correlation).T
    y = torch.bernoulli(torch.sigmoid(X @ torch.randn(p, **where) / p**0.5 - 0.5))
    return X.add_(9 * torch.rand(p, **where) - 3).mul_(10 ** (5 * torch.rand(p, **where) - 2)), y


class _Reached(Exception):
    pass


def lbfgs(X: torch.Tensor, y: torch.Tensor, target: float) -> float:
    """Standardised columns, a gradient by hand, and a stop the moment it has the deviance."""
    spread, mean = torch.std_mean(X, dim=0)
    coef = X.new_zeros(X.shape[1] + 1)
    solver = torch.optim.LBFGS(
        [coef], max_iter=500, tolerance_grad=0, tolerance_change=0, line_search_fn="strong_wolfe"
    )

    def loss() -> torch.Tensor:
        slopes = coef[1:] / spread
        eta = X @ slopes + (coef[0] - mean @ slopes)
        value = torch.nn.functional.binary_cross_entropy_with_logits(eta, y)
        if (deviance := 2 * len(y) * float(value)) <= target * (1 + 1e-10):
            raise _Reached(deviance)
        miss = (torch.sigmoid(eta) - y) / len(y)
        total = miss.sum()
        coef.grad = torch.cat([total[None], (miss @ X - total * mean) / spread])
        return value

    try:
        solver.step(loss)
    except _Reached as reached:
        return reached.args[0]
    raise RuntimeError("L-BFGS did not reach the deviance")


def _timed(run: Callable[[], float]) -> tuple[float, float]:
    run()  # loads the device's libraries; each run ends by fetching a number, so none is pending
    return best_time(run)


def row(name: str, X: torch.Tensor, y: torch.Tensor) -> str:
    def fit() -> float:
        result = pyglm.glm_fit(X, y, pyglm.binomial(), add_intercept=True)
        _ = result.se
        return result.deviance

    ours, deviance = _timed(fit)
    theirs, reached = _timed(lambda: lbfgs(X, y, deviance))
    cells = (
        f"{ours:.3g} s",
        f"{theirs:.3g} s",
        f"{theirs / ours:.1f}x",
        f"{reached / deviance - 1:.0e}",
    )
    return f"| {len(X):,} x 100, {name} | {' | '.join(cells)} |"


def fashion(folder: Path, device: str) -> str:
    """From rows in the host's memory, so the copy to the device is timed too."""
    X, y = read_fashion(folder, "train")
    penalty, control = pyglm.ridge(1e-4, standardize=False), pyglm.Control(device=device)

    def objective() -> float:
        fit = pyglm.glm_fit(
            X, y, "multinomial", add_intercept=True, penalty=penalty, control=control
        )
        return fit.deviance / (2 * len(y)) + 1e-4 / 2 * (fit.coef.to_numpy()[1:] ** 2).sum()

    return "Fashion-MNIST, ridge softmax: {:.3g} s, objective {:.7f}".format(*_timed(objective))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--scale", type=float, default=1.0, help="times ten million rows")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fashion", type=Path, help="the folder of Fashion-MNIST's files")
    options = parser.parse_args()
    print("| Data | pyglm | L-BFGS (no standard errors) | Ratio | Deviances differ by |")
    print("|---" * 5 + "|")
    for name, chained in (("one shared factor", False), ("chained correlation", True)):
        n = int(1e7 * options.scale)
        print(row(name, *logistic_rows(n, 100, chained, options.seed, options.device)))
    if options.fashion:
        print("\n" + fashion(options.fashion, options.device))


if __name__ == "__main__":
    main()

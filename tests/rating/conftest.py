import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def policies():
    rng, n = np.random.default_rng(8), 1500
    rows = pd.DataFrame(
        {
            "age": rng.integers(18, 80, n),
            "power": rng.integers(4, 10, n),
            "density": rng.lognormal(5, 1.3, n),
            "region": rng.choice(["north", "south", "east", "west"], n),
            "fuel": rng.choice(["diesel", "petrol"], n),
            "zone": rng.choice(np.arange(100, 130), n, p=np.arange(1, 31) / 465),
            "garage": rng.random(n) < 0.4,
            "bonus": rng.choice([0.5, 0.75, 1.0], n),
            "years": rng.uniform(0.1, 1, n),
            "start": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
            "miles": np.where(rng.random(n) < 0.1, np.nan, rng.integers(1, 30, n)),
        }
    )
    eta = (
        0.9 - 0.01 * rows.age + 0.3 * (rows.region == "south") + rng.normal(0, 0.4, 130)[rows.zone]
    )
    claims = rng.poisson(rows.years * np.exp(eta))
    cost = rng.gamma(2 * claims, 50 * rows.power)
    return rows.assign(claims=claims, cost=cost, bad=1 * (claims > 1))


def _matches(entry, suffix, rows):
    """Which rows are in a cell, and the order of preference among the cells that they are in."""
    x, level = rows[entry[f"variable{suffix}"]], entry[f"level{suffix}"]
    low, high, closed = (entry[f"{key}{suffix}"] for key in ("from", "to", "closed"))
    if level == "(missing)":
        return x.isna().to_numpy()
    if pd.isna(low):
        text = x.astype(str).str.upper() if x.dtype == bool else x.astype(str)
        return (text == level).to_numpy()
    if x.dtype.kind == "M":
        x = (x - pd.Timestamp(0)) / pd.Timedelta(days=1)
    return x.between(low, high, inclusive=closed).to_numpy()


@pytest.fixture(scope="session")
def look_up():
    """What an engine would do, with nothing but the table: a value from each variable's rows."""

    def values(table, rows, column):
        found = {}
        for variable, own in table[1:].groupby("variable", sort=False):
            depth = own.filter(regex=r"variable_\d").notna().sum(axis=1).max()
            suffixes = [f"_{i + 1}" for i in range(int(depth))] or [""]
            entries, listed = own.to_dict("records"), {}
            for suffix in suffixes:
                cells = {entry[f"level{suffix}"]: entry for entry in entries}
                listed[suffix] = {x: _matches(entry, suffix, rows) for x, entry in cells.items()}
                present = rows[entries[0][f"variable{suffix}"]].notna().to_numpy()
                listed[suffix]["(other)"] = present & ~np.any(list(listed[suffix].values()), 0)
            found[variable] = np.full(len(rows), np.nan)
            for entry in entries:
                chosen = np.all([listed[x][entry[f"level{x}"]] for x in suffixes], 0)
                assert np.isnan(found[variable][chosen]).all(), "cells overlap"
                found[variable][chosen] = entry[column]
        return pd.DataFrame({"base": table[column].iloc[0], **found}, rows.index)

    return values

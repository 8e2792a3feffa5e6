"""What a saved model holds of its absorbed terms, besides their levels and effects."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pyglm.design.groups import Group, Shares
from pyglm.estimation.solution import Absorption, Solution
from pyglm.saving.record import Record


def write_absorption(solution: Solution) -> dict[str, Any] | None:
    if (absorption := solution.absorption) is None:
        return None
    return {
        "rank": absorption.rank,
        "separated": float(absorption.separated),
        "null_vector": _write_shares(absorption.null),
        "directions": [{"effects": _write_shares(d.effects)} for d in solution.directions],
    }


def with_absorption(solution: Solution, record: Record, groups: Sequence[Group]) -> Solution:
    """The solution, with what the record of `write_absorption` adds."""
    entries, null = record.records("directions"), _read_shares(record, "null_vector", groups)
    record.require(len(entries) == len(solution.directions), "directions", "those of separation")
    directions = tuple(
        direction._replace(effects=_read_shares(entry, "effects", groups))
        for direction, entry in zip(solution.directions, entries, strict=True)
    )
    absorption = Absorption(record.count("rank"), record.number("separated"), null)
    return replace(solution, directions=directions, absorption=absorption)


def _write_shares(shares: Shares) -> list[dict[str, Any]]:
    return [{"values": table.ravel()} for _, table in shares]


def _read_shares(record: Record, key: str, groups: Sequence[Group]) -> Shares:
    entries = record.records(key)
    record.require(len(entries) in (0, len(groups)), key, "empty, or one for each absorbed term")
    return tuple(
        (group, entry.array("values", group.levels * group.width).reshape(-1, group.width))
        for group, entry in zip(groups, entries, strict=False)
    )

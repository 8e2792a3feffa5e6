r"""A bar in a table's code must be written \| for GitHub, and MkDocs would show the backslash."""

import re
from typing import Any

_CELL = re.compile(r"<td\b.*?</td>", re.DOTALL)


def on_page_content(html: str, **_: Any) -> str:
    return _CELL.sub(lambda cell: cell[0].replace(r"\|", "|"), html)

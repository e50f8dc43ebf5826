"""Source with a remark beside some of its lines, as text and as HTML."""

from __future__ import annotations

import html
from collections.abc import Sequence
from typing import NamedTuple

_CELL = "text-align:left;vertical-align:top;padding:0 .6em;white-space:pre;font-family:monospace"
_WIDEST = 60


class Row(NamedTuple):
    number: int
    code: str
    remarks: Sequence[str]


class Listing(NamedTuple):
    title: str
    rows: Sequence[Row]


def as_text(listings: Sequence[Listing], closing: Sequence[str]) -> str:
    parts = []
    for title, rows in listings:
        digits = len(str(rows[-1].number))
        column = min(max((len(row.code) for row in rows if row.remarks), default=0), _WIDEST)
        lines = [title]
        for number, code, remarks in rows:
            first, *rest = [f"<- {remark}" for remark in remarks] or [""]
            lines.append(f"{number:>{digits}}  {code:<{column}}  {first}".rstrip())
            lines += [f"{'':>{digits}}  {'':<{column}}  {remark}" for remark in rest]
        parts.append("\n".join(lines))
    return "\n\n".join([*parts, "\n".join(closing)])


def as_html(listings: Sequence[Listing], closing: Sequence[str]) -> str:
    parts = []
    for title, rows in listings:
        parts.append(f"<p><b>{html.escape(title)}</b></p><table>{''.join(map(_row_as_html, rows))}</table>")
    parts += [f"<p>{html.escape(line)}</p>" for line in closing]
    # The classes keep notebooks from reading a `$` in the source as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _row_as_html(row: Row) -> str:
    # Translucent, to suit light and dark themes alike.
    shade = "rgba(66,133,244,.14)" if row.remarks else "none"
    return (
        f'<tr style="background:{shade}"><td style="{_CELL};opacity:.6">{row.number}</td>'
        f'<td style="{_CELL}">{html.escape(row.code)}</td>'
        f'<td style="{_CELL};white-space:normal">{"<br>".join(map(html.escape, row.remarks))}</td></tr>'
    )

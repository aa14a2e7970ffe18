"""What notebooks show. Names from a model stay text."""

from collections.abc import Iterable
from html import escape


def preformatted(text: str) -> str:
    return f'<pre style="white-space: pre-wrap">{escape(text)}</pre>'


def table(headings: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    def row(tag: str, cells: Iterable[str]) -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in cells) + "</tr>"

    return f"<table><thead>{row('th', headings)}</thead><tbody>{''.join(row('td', it) for it in rows)}</tbody></table>"

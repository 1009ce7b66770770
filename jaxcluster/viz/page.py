"""An HTML page that needs no other file. All text that enters it is escaped here."""

import contextlib
import html
import json
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

from jaxcluster.viz import canvas

_WIDTH = 9.6  # inches, of a chart
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white; margin: 2em auto; padding: 0 1em;
  max-width: 62em; overflow-wrap: break-word }
h1 { font-size: 1.6em } h2 { font-size: 1.2em; margin-top: 2em; border-bottom: 1px solid #ddd }
h3 { font-size: 1em; margin-bottom: 0.3em } figure { margin: 1em 0 } svg { max-width: 100%; height: auto }
figure, .table { overflow-x: auto } figure svg { min-width: 40em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 0.93em }
th, td { padding: 0.15em 0.7em; text-align: right; white-space: nowrap } th { border-bottom: 1px solid #777 }
.text { text-align: left } tbody tr:nth-child(even) { background: #f4f4f4 }
.caution { border-left: 4px solid #e69f00; padding-left: 0.7em }
.columns { display: flex; flex-wrap: wrap; gap: 1.5em; align-items: start }
"""


def _text(value: object) -> str:
    return html.escape(canvas.printable(value))


def setting(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        elif value is not None and value != []:
            yield f"{prefix}{name}", setting(value)


class Page:
    def __init__(self, title: str) -> None:
        self._title, self._parts = _text(title), [f"<h1>{_text(title)}</h1>"]

    def heading(self, text: str, level: int = 2) -> None:
        self._parts.append(f"<h{level}>{_text(text)}</h{level}>")

    def paragraph(self, text: str) -> None:
        self._parts.append(f"<p>{_text(text)}</p>")

    def notes(self, texts: Iterable[str]) -> None:
        self._parts.append(f"<ul>{''.join(f'<li>{_text(text)}</li>' for text in texts)}</ul>")

    def caution(self, text: str) -> None:
        self._parts.append(f'<p class="caution">{_text(text)}</p>')

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]], left: Container[int] = (0,)) -> None:
        def line(tag: str, cells: Sequence[str]) -> str:
            openings = (f'{tag} class="text"' if index in left else tag for index in range(len(cells)))
            pairs = zip(openings, cells, strict=True)
            return f"<tr>{''.join(f'<{opening}>{_text(cell)}</{tag}>' for opening, cell in pairs)}</tr>"

        body = "\n".join(line("td", row) for row in rows)
        self._parts.append(f'<div class="table"><table><thead>{line("th", header)}</thead>\n{body}</table></div>')

    def settings(self, groups: Mapping[str, Mapping[str, Any]]) -> None:
        """A table of names and values for each group, side by side."""
        self._parts.append('<div class="columns">')
        for title, values in groups.items():
            if rows := list(_flat(values)):
                self.table([title, ""], rows, left=(0, 1))
        self._parts.append("</div>")

    @contextlib.contextmanager
    def charts(self, description: str, count: int, height: float, across: int = 3) -> Iterator[list[Any]]:
        """`count` axes in rows of this height, which join the page when the block ends."""
        across = min(across, count)
        rows = -(-count // across)
        with canvas.figure(_WIDTH, rows * height) as figure:
            figure.get_layout_engine().set(h_pad=0.08, w_pad=0.08)
            all_axes = [figure.add_subplot(rows, across, place + 1) for place in range(count)]
            for axes in all_axes:
                axes.grid(color="#EEEEEE")
                axes.set_axisbelow(True)
            yield all_axes
            self._parts.append(f'<figure role="img" aria-label="{_text(description)}">{canvas.svg(figure)}</figure>')

    def html(self) -> str:
        head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        head += f'<link rel="icon" href="data:,"><title>{self._title}</title><style>{_STYLE}</style>'
        body = "\n".join(self._parts)
        return f'<!DOCTYPE html>\n<html lang="en"><head>{head}</head><body>\n{body}\n</body></html>\n'

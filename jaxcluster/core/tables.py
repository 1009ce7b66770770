"""Results as tables, in a terminal and in a notebook."""

import abc
import dataclasses
import html
from collections.abc import Mapping, Sequence
from typing import Any

PIPE_WIDTH = 240  # so that a file or a pipe gets whole lines


@dataclasses.dataclass(frozen=True)
class Table:
    """Cells of text under a `title`. Columns are right-aligned, except those in `left`. A user's text stays text."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Sequence[int] = (0,)
    title: str = ""

    def for_rich(self) -> Any:
        from rich import box, table

        made = table.Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for index, name in enumerate(self.header):
            made.add_column(name, justify="left" if index in self.left else "right", overflow="fold")
        for row in self.rows:
            made.add_row(*row)
        return made

    def text(self, width: int | None = None) -> str:
        from rich.console import Console

        console = Console(markup=False, highlight=False, emoji=False, color_system=None, force_jupyter=False)
        console.width = width or PIPE_WIDTH
        with console.capture() as captured:
            console.print(self.for_rich())
        lines = "\n".join(line.rstrip() for line in captured.get().splitlines()) if self.header else ""
        return "\n\n".join(filter(None, [self.title, lines]))

    def html(self) -> str:
        def line(tag: str, cells: Sequence[str]) -> str:
            sides = ("left" if index in self.left else "right" for index in range(len(cells)))
            parts = (
                f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
                for side, cell in zip(sides, cells, strict=True)
            )
            return f"<tr>{''.join(parts)}</tr>"

        title = "".join(f"<p>{html.escape(part)}</p>" for part in self.title.splitlines())
        body = "".join(line("td", row) for row in self.rows)
        return title + f"<table><thead>{line('th', self.header)}</thead><tbody>{body}</tbody></table>" * bool(
            self.header
        )


def paragraph(text: str) -> Table:
    """Words alone, to stand among tables."""
    return Table((), (), title=text)


class Shown(abc.ABC):
    """A result that prints as its tables. A dataclass that derives from it needs `repr=False`."""

    @abc.abstractmethod
    def tables(self) -> Sequence[Table]: ...

    def __repr__(self) -> str:
        return "\n\n".join(table.text() for table in self.tables())

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in self.tables())


def value(setting: Any) -> str:
    return f"{setting:.6g}" if isinstance(setting, float) else str(setting)


def settings(values: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value(setting)}" for name, setting in values.items())


def cell(figure: Mapping[str, Any], sign: str = "") -> str:
    """A mean, with half the width of its interval."""
    digits = 3 if abs(figure["mean"]) < 10 else 1
    margin = "" if figure["high"] is None else f" ±{figure['high'] - figure['mean']:.{digits}f}"
    return f"{figure['mean']:{sign}.{digits}f}{margin}"

"""A short table that describes a cluster. Every row matters, so one that cannot be read refuses the file."""

from jaxcluster.core.files import Location
from jaxcluster.workloads.traces.header import BLANKS, Layout, find_header, first_lines, require_columns
from jaxcluster.workloads.traces.rows import Rows
from jaxcluster.workloads.traces.source import excerpt, read_source
from jaxcluster.workloads.traces.table import Table


def read_listing(path: Location, what: str, layout: Layout, export: str, *, has_empty_cells: bool) -> Table:
    """`export` is the command that writes such a file."""
    source, advice = read_source(path, what), f". Export with: {export}"
    found = find_header(source, [layout])
    if found is None:
        first = excerpt(next((line for _, line in first_lines(source)), ""))
        raise source.error(f"has no header from {layout.name}. It begins {first}{advice}")
    require_columns(source, *found, advice)
    if has_empty_cells and found[0].delimiter == BLANKS:
        raise source.error(f"is a fixed-width table, which cuts values short{advice}")
    table = Rows(source, *found).read()
    require_sound(table)
    if not len(table):
        raise source.error("has no rows under its header")
    return table


def require_sound(table: Table) -> None:
    if table.first_problem:
        raise table.source.error(f"cannot be read at {table.example()}")

"""Files as people save them give the clean file's jobs, or a message that names the cause."""

import bz2
import contextlib
import csv
import datetime
import gzip
import io
import os
import random
import tarfile
import tracemalloc
import zipfile

import numpy as np
import pytest

from jaxcluster.core.errors import UsageError
from jaxcluster.workloads import load_faults, load_trace
from jaxcluster.workloads.traces import bulk, records, source
from tests.workloads.logs import ORIGIN, assert_the_jobs, delimited, moment, philly, tables

FORMATS = [name for name in tables() if name != "tasks"]
PLAIN = "submit,duration,size\n0,10,1\n"


def each_cell(change, rows):
    return [[change(cell) for cell in row] for row in rows]


def decimal_comma(cell):
    return str(cell).replace(".", ",") if isinstance(cell, float) else cell


def titled(rows):
    width = len(rows[0])
    return [["Jobs of March, by submit time", *[""] * (width - 1)], ["Exported", "2024-04-09"], [], *rows]


BYTES = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "gzip": lambda text: gzip.compress(text.encode()),
    "upper": str.upper,
    "lower": str.lower,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n  \n"),
    "latin-1 title": lambda text: f"Données du cluster\n\n{text}".encode("latin-1"),
}
TABLES = {
    "tabs": lambda rows: delimited(rows, "\t"),
    "pipes": lambda rows: delimited(rows, "|"),
    "semicolons": lambda rows: delimited(each_cell(decimal_comma, rows), ";"),
    "quoted decimal commas": lambda rows: delimited(each_cell(decimal_comma, rows)),
    "all quoted": lambda rows: delimited(rows, quoting=csv.QUOTE_ALL),
    "quoted pipes": lambda rows: delimited(rows, "|", quoting=csv.QUOTE_ALL),
    "spaces": lambda rows: delimited(each_cell(" {} ".format, rows), ";"),
    "empty rows": lambda rows: delimited(row for full in rows for row in ([""] * len(full), full, ["", ""])),
    "title": lambda rows: delimited(titled(rows)),
    "last delimiter": lambda rows: delimited([*row, ""] for row in rows),
    "last delimiter after the first line": lambda rows: delimited([rows[0], *([*row, ""] for row in rows[1:])]),
}


@pytest.mark.parametrize("format", FORMATS)
def test_every_way_to_save_a_table(format, save, load):
    writers = TABLES | {name: lambda rows, how=how: how(delimited(rows)) for name, how in BYTES.items()}
    for name, write in writers.items():
        if (format, name) == ("alibaba2020", "last delimiter after the first line"):
            continue  # it has no header to differ from
        save(write(tables()["tasks"]), "pai_task_table.csv")
        print(name)
        trace = load(write(tables()[format]))
        assert trace.format == format
        assert_the_jobs(trace)


def test_every_way_to_save_json(load):
    for name, write in BYTES.items():
        print(name)
        assert_the_jobs(load(write(philly())))


SPELLINGS = [
    "%Y-%m-%dT%H:%M:%S",
    "%Y-%m-%dT%H:%M:%S.000Z",
    "%Y-%m-%d %H:%M:%S UTC",
    "%Y/%m/%d %H:%M:%S",
    "%d/%m/%Y %H:%M:%S",
    "%d.%m.%Y, %H:%M:%S",
    "%m/%d/%y %I:%M:%S %p",
    "%d-%b-%Y %H:%M:%S",
    "%B %d, %Y %I:%M:%S %p",
    "%a %b %d %H:%M:%S %Y",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%Y%m%dT%H%M%SZ",
    "%Y%m%d%H%M%S",
]


@pytest.mark.parametrize("format", ["csv", "sacct", "helios", "philly"])
def test_every_spelling_of_a_date(format, load):
    zones = [datetime.timezone(datetime.timedelta(minutes=minutes)) for minutes in (480, -210)]
    spellings = [lambda at, spelling=spelling: moment(at).strftime(spelling) for spelling in SPELLINGS]
    spellings += [lambda at, zone=zone: moment(at).astimezone(zone).isoformat() for zone in zones]
    for date in [*spellings, lambda at: ORIGIN + at]:
        print(date(0))
        assert_the_jobs(load(philly(date) if format == "philly" else delimited(tables(date)[format])))


def test_the_quick_reading_of_times_agrees_with_the_standard_library():
    draw = random.Random(0).randrange
    cells = [
        f"{draw(1960, 2110)}-{draw(14):02}-{draw(33):02}T{draw(26):02}:{draw(62):02}:{draw(60):02}" for _ in range(9000)
    ]
    cells += [f"{cell}{'+-'[draw(2)]}{draw(14):02}:{draw(60):02}" for cell in cells[:1000]]
    expected = np.full(len(cells), -np.inf)
    for at, cell in enumerate(cells):
        with contextlib.suppress(ValueError):
            expected[at] = datetime.datetime.fromisoformat(cell if cell[19:] else cell + "Z").timestamp()
    numbers = [draw(10 ** draw(1, 14)) for _ in range(500)]
    others = ["", "1.5", "-1", "\u0663", "2024-03-04T05:06:07Z", "2024-03-04T05:06:0x", "1" * 30, ".0", "1.0.0"]
    values, _ = bulk.read_common([*cells, *map(str, numbers), "120.0", *others], dates=True)
    assert values.tolist() == [*expected, *numbers, 120, *[-np.inf] * len(others)]


def with_submits(*times, delimiter=","):
    return delimited([["submit", "duration", "size"], *([time, 10, 1] for time in times)], delimiter)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (with_submits("03/04/2024 10:00:00", "05/04/2024 10:00:00"), ["line 2", "03/04/2024", "day or the month"]),
        (with_submits("13/04/2024 10:00:00", "04/14/2024 10:00:00"), ["13/04/2024", "04/14/2024", "YYYY-MM-DD"]),
        (with_submits("24/03/14 10:00:00", "24/03/15 10:00:00"), ["two-digit year"]),
        (with_submits(45365.416724537, 45366.5), ["count of days"]),
        (with_submits(1710410405000, 1710410406000), ["milliseconds"]),
        (with_submits(20240314, 20240401), ["20240314", "YYYYMMDD"]),
        (with_submits("1.71041E+09"), ["rounded"]),
        (with_submits(5, "1,234"), ["line 3", "1234 or 1.234"]),
        (with_submits("1.234", delimiter=";"), ["1234 or 1.234"]),
        ("submit,duration,size\n0,01:30,1\n", ["duration '01:30'", "hours and minutes"]),
        ("submit,duration,size\n0,1,5,2\n", ["1 malformed", "line 2", "4 fields, not 3"]),
        (with_submits("2024-03-14 10:00:00 CET"), ["1 malformed", "line 2", "CET"]),
        ("submit,duration (min),size\n0,10,1\n", ["lacks", "duration"]),
        (PLAIN + "size,submit,duration,x\n1,5,10,\nsubmit,size,x\n", ["second header", "line 5"]),
    ],
    ids=range(14),
)
def test_what_is_ambiguous_is_refused(content, words, refusal):
    message = refusal(content)
    assert all(word in message for word in words), message


@pytest.mark.parametrize(
    ("times", "seconds"),
    [
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "2.5"], [2.5, 1234]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["20240314", "20240399"], [20240314, 20240399]),
        (["1 234,5", "1e3", "1'000'000"], [1000, 1234.5, 1e6]),
        (["01.02.1970", "03.02.1970"], [31 * 86400, 33 * 86400]),
        (["1/2/1970 12:00:00 AM", "1/13/1970 12:00:00 PM"], [86400, 12.5 * 86400]),
    ],
)
def test_one_row_settles_the_others(times, seconds, load):
    trace = load(with_submits(*times, delimiter=";"))
    assert (trace.submit + trace.origin).tolist() == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (with_submits("3/14/2024 10:00", "3/14/2024 10:05"), "no seconds"),
        (with_submits("2024-03-14 10:00:00", "2024-03-14 10:00:00+02:00"), "offset"),
        (with_submits("2024-03-14 10:00:00", ORIGIN), "Unix seconds and some are dates"),
        (with_submits("2024-03-14 10:00:00", "2024-03-14 10:00:01", 7), "line 4: submit '7'"),
        (with_submits(0, ORIGIN), "54 years"),
        (PLAIN + "1,soon,1\n2,3\n3,inf,1\n4,1_0,1\n", "4 of 5. The first is at line 3: duration 'soon'"),
        ("submit,duration,size,limit\n0,10,1,2h\n", "limit '2h'"),
        ("submit,duration,size,size\n0,10,1,2\n", "Several columns are named size"),
        ("id,submit,duration,size\na,1,10,1\nTotal,1,10,1\n", "totals"),
    ],
    ids=range(9),
)
def test_what_is_doubtful_gets_a_note(content, words, load):
    (note,) = load(content).notes
    assert words in note


def test_quotes_hold_delimiters_and_newlines_but_a_stray_one_spoils_one_row(load):
    trace = load('id,submit,duration,size\n"a,""b""\nc",0,1,1\n"d,1,1,1\ne,2,1,1\nf",3,1,1\n# g,4,1,1\n')
    assert trace.id.tolist() == ['a,"b"\nc', '"d', "e", 'f"']
    assert trace.rows == 4


def test_a_title_may_list_the_columns(load):
    for title in ("We export submit duration size\nand no more", "Columns:,submit,duration,size"):
        trace = load(f"{title}\nSize; Submit (s); duration_s\n2;0;10\n")
        assert (trace.size.tolist(), trace.duration.tolist(), trace.rows) == ([2], [10], 1)


def zipped(name):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(name, PLAIN)
    return data.getvalue()


TAR = tarfile.TarInfo("jobs.csv").tobuf() + bytes(1024)
NOT_LOGS = {
    "is empty": [b"", b" \n\n", gzip.compress(b"")],
    "cut off or damaged": [gzip.compress(PLAIN.encode())[:-9], b"\x1f\x8b", gzip.compress(b"a")[:10] + b"\xff" * 20],
    "a spreadsheet": [zipped("xl/workbook.xml")],
    "a zip archive": [zipped("jobs.csv")],
    "a tar archive": [TAR, gzip.compress(TAR)],
    "unpack it": [bz2.compress(PLAIN.encode())],
    "is not text": [random.Random(0).randbytes(5000), PLAIN.encode("utf-16-le")],
    "Git LFS": [b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n"],
    "a web page": [b"\n<!DOCTYPE html>\n<html>"],
    "nested too deeply": [b"[" * 200_000],
    "not valid JSON at line 2": [b'[{"a": 1},\n{"a"'],
}


@pytest.mark.parametrize("reader", [load_trace, load_faults])
def test_what_is_not_a_log_gets_one_message(reader, save, tmp_path):
    for words, contents in NOT_LOGS.items():
        for content in contents:
            with pytest.raises(UsageError, match=words):
                reader(save(content))
    for path, words in [(tmp_path, "is a folder"), (tmp_path / "absent", "No such file"), (3, "must be a path")]:
        with pytest.raises(UsageError, match=words):
            reader(path)


def test_a_pipe_is_read():
    reading, writing = os.pipe()
    os.write(writing, gzip.compress(PLAIN.encode()))
    os.close(writing)
    try:
        assert load_trace(f"/dev/fd/{reading}").duration.tolist() == [10]
    finally:
        os.close(reading)


def test_too_large_a_file_is_refused_without_being_held(save, refusal, monkeypatch):
    sparse = save(PLAIN, "sparse")
    os.truncate(sparse, source.MAX_BYTES + 1)
    with pytest.raises(UsageError, match="limit is 500 MB"):
        load_trace(sparse)

    monkeypatch.setattr(source, "MAX_BYTES", 30_000_000)
    packed = gzip.compress(b"1" * 1_000_000) * 100
    tracemalloc.start()
    try:
        assert "limit is 30 MB, unpacked" in refusal(packed)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()
    assert "10,000,000 lines" in refusal(b"\n" * 10_000_001)
    monkeypatch.setattr(records, "MAX_CHARACTERS", 100)
    assert "limit for JSON" in refusal(philly())


def test_damage_gives_jobs_or_a_message_and_nothing_else(save):
    draw = random.Random(1)
    save(delimited(tables()["tasks"]), "pai_task_table.csv")
    texts = [philly(), *(delimited(rows, mark) for rows in tables().values() for mark in ",|")]
    pieces = [*',|;"\n\t .:-#[]{}\0\u00b2\u0663', "", "1e999", "nan", "9" * 400, "null", "-1", "Submit"]
    read = 0
    for _ in range(200):
        text = draw.choice(texts)
        for _ in range(draw.randint(1, 4)):
            at = draw.randrange(len(text))
            text = text[:at] + draw.choice(pieces) + text[at + draw.choice([0, 1, 5, 30]) :]
        with contextlib.suppress(UsageError):
            trace = load_trace(save(text), unfinished=draw.choice(["skip", "keep"]))
            assert trace.rows == len(trace) + sum(trace.skipped.values())
            read += 1
    assert read > 100

"""Every reader takes its text in the same way."""

import gzip
import json

import pytest

from jaxcluster.agents.runs import RunFolder
from jaxcluster.agents.sweeps import source
from jaxcluster.core import files
from jaxcluster.core.errors import UsageError
from jaxcluster.viz.run_log import Log
from jaxcluster.workloads import load_dags, load_faults, load_gavel_throughputs, load_gavel_trace, load_trace

READERS = {
    "submit,duration,size,user\n0,1,1,NAME": lambda path: load_trace(path).user[0],
    "node,start,end\nNAME,0,1\n": lambda path: load_faults(path).names[0],
    "NAME\tcommand\t-n\t0\t5\t0\t1\n": lambda path: load_gavel_trace(path).model[0],
    json.dumps({"v100": {"('NAME', 1)": {"null": 1}}}): lambda path: load_gavel_throughputs(path).model[0],
    '[{"name": "NAME",\n"stages": [{"tasks": 1, "duration": 1}]}]': lambda path: load_dags(path).names[0],
    "# a sweep\nname = 'NAME'\n": lambda path: source.read(path)[0]["name"],
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_names_come_out_right_in_every_encoding(encoding, save):
    for name in ("Jos\u00e9", "\u0160imon", "s\u00f8ren\u2019s \u20ac", "M\u00fc\u00dfig"):
        for template, read in READERS.items():
            content = template.replace("NAME", name).replace("\n", "\r\n").encode(encoding)
            assert read(save(content)) == read(save(gzip.compress(content))) == name
        assert files.read_json(save(f'"{name}"'.encode(encoding))) == name


def test_an_accent_far_into_a_file_and_a_byte_of_no_encoding_are_read(load):
    rows = "submit,duration,size,user\n" + "0,1,1,al\n" * 30_000 + "1,1,1,no\u00e9mie\n"
    for content in (rows.encode(), rows.encode("cp1252"), rows.encode("cp1252") + b"# \x81\n"):
        assert load(content).user[-1] == "no\u00e9mie"


def test_a_null_name_is_no_name(save):
    assert load_dags(save('[{"name": null, "stages": [{"tasks": 1, "duration": 1}]}]')).names == ("0",)


def test_only_a_newline_ends_a_row(load):
    assert load("submit,duration,user,size\n0,1,a\x0cb\u2028c,1\n").rows == 1


def test_an_empty_file_gets_one_message(refusal, caplog):
    assert "is empty" in refusal(b"\xef\xbb\xbf") and not caplog.records


@pytest.mark.parametrize("depth", [65, 2000, 100_000])
def test_deep_nesting_is_refused(depth, save):
    with pytest.raises(UsageError, match="log is nested too deeply: the limit is 64"):
        files.read_json(save("[" * depth + "0" + "]" * depth))
    key = ".".join(["a", ' "b.c" ', "'d'"][part % 3] for part in range(depth))
    for text in (f"{key} = 1", f"[{key}]", f"a = {{{key} = 1}}", "a = " + "[" * depth + "0" + "]" * depth):
        with pytest.raises(UsageError, match="nested too deeply: the limit is 64"):
            source.read(save(text))


def test_nesting_up_to_the_limit_is_read(save):
    assert files.read_json(save("[" * 64 + "0" + "]" * 64))
    assert source.read(save(".".join("a" * 64) + " = 1"))[0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_the_log_of_a_run_is_read_in_every_encoding(encoding, tmp_path):
    run, rows = RunFolder(tmp_path), [{"update": n, "steps": 8 * n, "d\u00e9lai": 0.5} for n in (1, 2)]
    text = "".join(json.dumps(row, ensure_ascii=False) + "\r\n" for row in rows) + '{"update": 3, "st'
    run.metrics.write_bytes(text.encode(encoding))
    assert Log(run.metrics).rows == run._log_until(2) == rows


@pytest.mark.parametrize("line", ["[" * 100_000, '{"update": 1e999}'], ids=["deep", "infinite"])
def test_a_damaged_line_of_a_run_is_named(line, tmp_path):
    run = RunFolder(tmp_path)
    run.metrics.write_text(line + "\n")
    for read in (lambda: Log(run.metrics), lambda: run._log_until(1)):
        with pytest.raises(UsageError, match="damaged at line 1"):
            read()

import errno

import pytest

from jaxcluster.core import files


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing_else(tmp_path):
    path = tmp_path / "result.json"
    files.write_json(path, {"value": float("nan")})
    with pytest.raises(RuntimeError), files.atomic(path) as file:
        file.write("half")
        raise RuntimeError
    assert path.read_text() == '{\n  "value": null\n}\n'
    assert list(tmp_path.iterdir()) == [path]


def test_an_unusable_output_path_is_refused(tmp_path):
    (tmp_path / "file").touch()
    for path in (tmp_path, tmp_path / "file" / "below"):
        with pytest.raises(ValueError, match="cannot"):
            files.prepare_output(path)


@pytest.mark.parametrize(("text", "cell"), [("=1+1", "'=1+1"), (" @x", "' @x"), ("-2", "'-2"), ("runs/a", "runs/a")])
def test_text_in_a_csv_is_no_formula(text, cell, tmp_path):
    files.write_csv(tmp_path / "table.csv", [text, "n"], [[text, -2]])
    assert (tmp_path / "table.csv").read_text().splitlines() == [f"{cell},n", f"{cell},-2"]


def test_a_full_disk_names_the_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(files.os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left on device: '.*/result\.json'"):
        files.write_json(tmp_path / "result.json", {})
    assert not list(tmp_path.iterdir())

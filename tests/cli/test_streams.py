import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

from jaxcluster.cli import exit_code, output


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs a device that is always full")
@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--version >&-", "standard output is closed"),
        ("--version >/dev/full", "cannot write to standard output: No space left"),
    ],
)
def test_lost_output_gets_one_message(line, message, unbuffered):
    words = ["sh", "-c", f'"$0" -m jaxcluster {line}', sys.executable]
    variables = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    done = subprocess.run(words, cwd=Path(__file__).parents[2], env=variables, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and message in done.stderr


@pytest.mark.parametrize(
    ("encoding", "shown"), [("ascii", b"Zo\\xeb\\u0142 1 +/-2"), ("latin-1", b"Zo\xeb\\u0142 1 \xb12")]
)
def test_letters_that_the_encoding_lacks_are_escaped(monkeypatch, encoding, shown):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), encoding))
    assert exit_code(lambda: output.print_table(["policy"], [["Zoëł 1 ±2"]])) == 0
    assert shown in written.getvalue()


@pytest.mark.parametrize("closed", [True, False])
def test_work_goes_on_without_standard_error(monkeypatch, closed):
    class Full(io.StringIO):
        def write(self, text):
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(sys, "stdout", io.StringIO())
    monkeypatch.setattr(sys, "stderr", None if closed else Full())
    assert exit_code(lambda: output.note("progress") or print("result")) == 0
    assert sys.stdout.getvalue() == "result\n"
    sys.stderr.close()

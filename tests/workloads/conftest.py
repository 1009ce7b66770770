import pytest

from jaxcluster.core.errors import UsageError
from jaxcluster.workloads import load_trace


@pytest.fixture
def save(tmp_path):
    def write(content, name="log"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def load(save):
    """The trace in a file with this content."""
    return lambda content, **options: load_trace(save(content), **options)


@pytest.fixture
def refusal(load):
    """The message with which a file is refused."""

    def message(content, **options):
        with pytest.raises(UsageError) as error:
            load(content, **options)
        return str(error.value)

    return message

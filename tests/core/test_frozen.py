import dataclasses

import pytest

from jaxcluster.core.frozen import normalize_fields


def test_only_declared_fields_can_be_normalized():
    @dataclasses.dataclass(frozen=True)
    class Record:
        names: tuple
        other: str = "names"

        def __post_init__(self):
            normalize_fields(self, **{self.other: tuple(self.names)})

    assert Record(["a"]) == Record(("a",))
    with pytest.raises(TypeError, match="Record has no field 'nmaes'"):
        Record(["a"], "nmaes")

"""Records of small integers and flags, held in one int32 array.

A step costs about one loop for each array that it writes, so a record is updated in one loop, not ten.
"""

import dataclasses
from typing import Any, ClassVar, Self, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike


class Bits:
    """A field that holds 0 to 2**width - 1. It reads as int32, or as bool if it is one bit wide."""

    def __init__(self, width: int = 1) -> None:
        self.width, self.mask, self.shift = width, (1 << width) - 1, 0

    @overload
    def __get__(self, record: None, owner: type) -> Self: ...

    @overload
    def __get__(self, record: "Packed", owner: type) -> jax.Array: ...

    def __get__(self, record: "Packed | None", owner: type) -> Self | jax.Array:
        if record is None:
            return self
        if self.width == 1:
            return record.word & self.one != 0
        return record.word >> self.shift & self.mask

    @property
    def one(self) -> int:
        """What a word gains when this field rises by 1. With `Tasks.inbound.one`, one addition updates a record."""
        return 1 << self.shift


@dataclasses.dataclass(frozen=True)
class Lanes:
    """A short array of small counts, held side by side in one int32 so that a single sum adds up all of them."""

    width: int  # bits of each count

    def word(self, count: jax.Array | int, lane: jax.Array | int) -> jax.Array:
        """The word with `count` in one lane, and 0 in the others."""
        return jnp.asarray(count << self.width * lane)

    def read(self, word: jax.Array, lane: jax.Array | int) -> jax.Array:
        return word >> self.width * lane & (1 << self.width) - 1


class Packed:
    """Base of a pytree whose `Bits` fields share the one leaf `word`. Values must fit their fields."""

    _fields: ClassVar[dict[str, Bits]]

    def __init__(self, word: Any) -> None:
        self.word = word

    def __init_subclass__(cls) -> None:
        cls._fields = {name: field for name, field in vars(cls).items() if isinstance(field, Bits)}
        shift = 0
        for field in cls._fields.values():
            field.shift, shift = shift, shift + field.width
        if shift > 32:
            raise TypeError(f"{cls.__name__} needs {shift} bits, and a word has 32")
        key = jax.tree_util.GetAttrKey("word")
        jax.tree_util.register_pytree_with_keys(cls, lambda self: ([(key, self.word)], None), lambda _, w: cls(*w))

    @classmethod
    def of(cls, size: int, **values: ArrayLike) -> Self:
        """`size` records with these values, and zeros elsewhere."""
        return cls(jnp.zeros(size, jnp.int32)).replace(**values)

    def replace(self, **values: ArrayLike) -> Self:
        fields = [self._fields[name] for name in values]
        word = self.word & ~jnp.uint32(sum(field.mask << field.shift for field in fields)).astype(jnp.int32)
        for field, value in zip(fields, values.values(), strict=True):
            word |= jnp.asarray(value).astype(jnp.int32) << field.shift
        return type(self)(word)

    def marked(self, where: jax.Array, *flags: str) -> Self:
        """With these one-bit fields set `where` it holds, in fewer operations than `replace` takes."""
        return type(self)(self.word | jnp.where(where, sum(self._fields[name].one for name in flags), 0))

    def __len__(self) -> int:
        return len(self.word)

    def __repr__(self) -> str:
        """The fields; or the word, if a tree operation has left a shape or anything else but its value there."""
        is_array = isinstance(self.word, jax.Array | np.ndarray | np.generic)
        if not is_array or isinstance(self.word, jax.core.Tracer) or self.word.dtype != np.int32:
            return f"{type(self).__name__}(word={self.word!r})"
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)}' for name in self._fields)})"

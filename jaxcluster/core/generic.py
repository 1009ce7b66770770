"""`Generic` for the public base classes.

Type checkers see the real one. At run time it only accepts type arguments, because with the real one among its bases
a class cannot be derived from as in `class Mine(Generic[T], Environment)`.
"""

import types
from typing import TYPE_CHECKING

__all__ = ["Generic"]

if TYPE_CHECKING:
    from typing import Generic
else:

    class Generic:
        __class_getitem__ = classmethod(types.GenericAlias)

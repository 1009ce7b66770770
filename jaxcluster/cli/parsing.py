"""Command lines: a command's own flags, and the settings that depend on the environment."""

import argparse
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from jaxcluster.core.errors import UsageError, unknown


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def typed_again(arguments: argparse.Namespace, names: Iterable[str]) -> list[str]:
    """The words that repeat those of these flags that were given."""
    given = {name: value for name in names if (value := getattr(arguments, name)) is not None and value is not False}
    return [flag(name) if value is True else f"{flag(name)}={value}" for name, value in given.items()]


def number(text: str) -> int | float:
    """Accepts 300000, 300_000 and 3e5 alike. Whether it must be whole is for the setting to say."""
    try:
        return int(text)
    except ValueError:
        return float(text)


def truth(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"must be true or false, not {text!r}")
    return text.lower() == "true"


def count_or_all(text: str) -> int | float | str:
    return text if text == "all" else number(text)


class Settings:
    """The `--name value` pairs that are not a command's own flags, to be claimed by an environment."""

    def __init__(self, texts: dict[str, str | None], own_flags: Iterable[str]) -> None:
        self._texts, self._known = texts, list(own_flags)
        self.given = frozenset(texts)

    def claim(self, defaults: dict[str, Any]) -> dict[str, Any]:
        """The values given for any of these names, each read in the manner of its default."""
        self._known += map(flag, defaults)
        given = {name: self._texts.pop(flag(name)) for name in defaults if flag(name) in self._texts}
        return {name: _read(flag(name), text, defaults[name]) for name, text in given.items()}

    def refuse_the_rest(self) -> None:
        for name in self._texts:
            raise unknown("option", name, self._known)


def _read(name: str, text: str | None, default: Any) -> Any:
    if isinstance(default, bool):
        if text is not None and text.lower() not in ("true", "false"):
            raise UsageError(f"{name} must be true or false, not {text!r}")
        return text is None or text.lower() == "true"
    if text is None:
        raise UsageError(f"{name} needs a value")
    try:
        return text if isinstance(default, str) else number(text)
    except ValueError:
        if isinstance(default, int | float):
            raise UsageError(f"{name} must be a number, not {text!r}") from None
        return text


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str | None) -> None:
        self._flags: list[str] = []
        super().__init__(prog, description=description, allow_abbrev=False)

    def add_argument(self, *names: Any, **details: Any) -> argparse.Action:
        self._flags += [name for name in names if name.startswith("--")]
        return super().add_argument(*names, **details)

    def error(self, message: str) -> NoReturn:
        raise UsageError(message)

    def parse_with_settings(self, words: Sequence[str]) -> tuple[argparse.Namespace, Settings]:
        own, rest = [], list(words)
        texts: dict[str, str | None] = {}
        while rest:
            word = rest.pop(0)
            name, equals, value = word.partition("=")
            name = name.replace("_", "-")
            if not word.startswith("--"):
                own.append(word)
            elif name in self._flags:
                own.append(name + equals + value)
            elif equals:
                texts[name] = value
            else:
                texts[name] = rest.pop(0) if rest and not rest[0].startswith("--") else None
        return self.parse_args(own), Settings(texts, self._flags)

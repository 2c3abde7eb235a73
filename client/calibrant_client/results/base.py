"""What all results share: reading them from JSON by their annotations, and showing them."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cache
from types import NoneType, UnionType
from typing import Any, ClassVar, Union, get_args, get_origin, get_type_hints

import numpy as np


class Result(Mapping[str, Any]):
    """Read a field as an attribute or by its name. A list of results makes a data frame.

    Fields that a class does not declare, such as a newer server's, are there all the same.
    """

    _shown: ClassVar[tuple[str, ...]] = ()

    def __init__(self, answer: Mapping[str, Any]) -> None:
        self._answer = answer
        declared = _declared(type(self))
        self._fields = dict.fromkeys(declared) | {
            name: _converted(value, declared.get(name)) for name, value in answer.items()
        }
        vars(self).update(self._fields)

    def to_dict(self) -> dict[str, Any]:
        """The answer as the server sent it, fit for `json.dumps`."""
        return dict(self._answer)

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __eq__(self, other: object) -> bool:
        return self._answer == (other._answer if isinstance(other, Result) else other)

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={_brief(self[name])}" for name in self._shown or self)
        return f"{type(self).__name__}({shown}{', …' if self._shown else ''})"


@cache
def _declared(kind: type) -> dict[str, Any]:
    return {name: hint for name, hint in get_type_hints(kind).items() if name[0] != "_"}


def _converted(value: Any, hint: Any) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if value is None:
        return None
    if origin in (Union, UnionType):
        return _converted(value, next(each for each in arguments if each is not NoneType))
    if origin is np.ndarray:
        return np.asarray(value, np.float64)
    if hint is datetime:
        return datetime.fromisoformat(value)
    if origin is list and arguments[0] not in (str, int, float):
        return [_converted(each, arguments[0]) for each in value]
    if origin is dict:
        return {name: _converted(each, arguments[1]) for name, each in value.items()}
    return hint(value) if isinstance(hint, type) and issubclass(hint, Result) else value


def _brief(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, datetime):
        return repr(value.isoformat(timespec="seconds"))
    if isinstance(value, list) and len(value) > 12:
        return f"[{len(value):,} entries]"
    return repr(value)

"""Reads a function's signature into an argument schema, and finds the mistakes in it."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal, NewType, TypeVar, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, PydanticUserError, create_model

from turnledger.domain.codec import Codec
from turnledger.domain.errors import DefinitionError
from turnledger.domain.events import Event
from turnledger.domain.parameters import Choice, Context, Facts, Further, Stored
from turnledger.domain.values import Money
from turnledger.domain.wording import member_words, words

M = TypeVar("M")

_ARGUMENTS = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=())


@dataclass(frozen=True)
class Loader:
    load: Callable[..., Any]
    codec: Codec[Any]
    arguments: tuple[str, ...]
    context: str | None


def parts(annotation: Any, seen: tuple[Any, ...] = ()) -> Iterator[Any]:
    """An annotation and everything nested in it."""
    yield annotation
    if isinstance(annotation, NewType):
        yield from parts(annotation.__supertype__)
    elif type(annotation).__name__ == "TypeAliasType" and annotation not in seen:
        yield from parts(annotation.__value__, (*seen, annotation))
    for inner in get_args(annotation):
        yield from parts(inner, seen)


def _marker(hint: Any, kind: type[M]) -> M | None:
    return next((part for part in parts(hint) if isinstance(part, kind)), None)


def _nested(hint: Any, visited: set[type]) -> Iterator[Any]:
    """The annotations of the fields of every model inside a hint."""
    for part in parts(hint):
        if isinstance(part, type(BaseModel)) and issubclass(part, BaseModel) and part not in visited:
            visited.add(part)
            for field in part.model_fields.values():
                yield field.rebuild_annotation()
                yield from _nested(field.annotation, visited)


def _bare(hint: Any) -> Any:
    return get_args(hint)[0] if get_origin(hint) is Annotated else hint


def _takes(hint: Any, state: type[BaseModel]) -> bool:
    hint = _bare(hint)
    return hint is Any or (inspect.isclass(hint) and issubclass(state, hint))


def _hints(function: Callable[..., Any]) -> dict[str, Any]:
    try:
        return get_type_hints(function, include_extras=True)
    except (NameError, TypeError) as error:
        raise DefinitionError(f"its annotations cannot be read: {error}") from None


class Signature:
    """`state` is the model that the first parameter takes, or None if there is no such parameter."""

    def __init__(
        self, function: Callable[..., Any], state: type[BaseModel] | None, model: type[BaseModel] | None
    ) -> None:
        hints = _hints(function)
        parameters = list(inspect.signature(function).parameters.values())
        if state is not None:
            if not parameters or not _takes(hints.get(parameters[0].name, Any), state):
                raise DefinitionError(
                    f"its first parameter must be the state, a {state.__name__}; "
                    "an operation that opens a case takes creates=True instead"
                )
            parameters.pop(0)
        self.context: str | None = None
        self.whole: str | None = None
        self.further: dict[str, Further] = {}
        self.choices: dict[str, Choice] = {}
        self.stored: dict[str, Stored] = {}
        facts: dict[str, Facts] = {}
        fields: dict[str, Any] = {}
        for parameter in parameters:
            name, hint = parameter.name, hints.get(parameter.name)
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise DefinitionError(f"parameter {name!r} must be an ordinary named one")
            if hint is Context:
                self.context = name
            elif fact := _marker(hint, Facts):
                facts[name] = fact
            elif further := _marker(hint, Further):
                self.further[name] = further
            elif model is not None and self.whole is None:
                self.whole = name
            elif hint is None or model is not None or name.startswith("_"):
                raise DefinitionError(f"parameter {name!r} needs a type annotation and a public name")
            else:
                fields[name] = (hint, ... if parameter.default is parameter.empty else parameter.default)
        if model is not None and self.whole is None:
            raise DefinitionError(f"it needs a parameter that takes its {model.__name__}")
        try:
            self.model = model or create_model("Arguments", __config__=_ARGUMENTS, **fields)
        except (PydanticUserError, NameError, ValueError) as error:
            cause = str(error).splitlines()[0]
            raise DefinitionError(f"its arguments cannot be read from JSON: {cause}") from None
        self.codec: Codec[BaseModel] = Codec(self.model)
        self.fields = self.model.model_fields
        self.required = [name for name, field in self.fields.items() if field.is_required()]
        self._read_markers(state)
        self.facts = {name: self._loader(name, f, _bare(hints[name]), state) for name, f in facts.items()}
        self.events: list[type[Event]] = [
            part
            for part in parts(hints.get("return"))
            if isinstance(part, type(Event)) and issubclass(part, Event)
        ]

    def _read_markers(self, state: type[BaseModel] | None) -> None:
        for name, field in self.fields.items():
            hint = field.rebuild_annotation()
            if any(_marker(inner, Choice) or _marker(inner, Stored) for inner in _nested(hint, set())):
                raise DefinitionError(f"a Choice or Stored inside {name!r} must be an argument of its own")
            if choice := _marker(hint, Choice):
                self.choices[name] = choice
            if stored := _marker(hint, Stored):
                if state is None or stored.field not in state.model_fields:
                    raise DefinitionError(f"argument {name!r} defaults to an unknown field {stored.field!r}")
                self.stored[name] = stored
        for name, further in self.further.items():
            if isinstance(further.key, str) and further.key not in self.fields:
                raise DefinitionError(
                    f"further case {name!r} is named by an unknown argument {further.key!r}"
                )

    def _loader(self, name: str, facts: Facts, kind: Any, state: type[BaseModel] | None) -> Loader:
        if not inspect.iscoroutinefunction(facts.load):
            raise DefinitionError(f"the loader of {name!r} must be an async function")
        hints = _hints(facts.load)
        names = list(inspect.signature(facts.load).parameters)
        if state is not None and not names:
            raise DefinitionError(f"the loader of {name!r} must take the state first")
        names = names[0 if state is None else 1 :]
        context = next((n for n in names if hints.get(n) is Context), None)
        arguments = tuple(n for n in names if n != context)
        if unknown := set(arguments) - self.fields.keys():
            raise DefinitionError(f"the loader of {name!r} asks for an unknown argument {unknown.pop()!r}")
        return Loader(facts.load, Codec(kind), arguments, context)

    def keywords(self, arguments: BaseModel, context: Callable[[], Context]) -> dict[str, Any]:
        keywords: dict[str, Any] = {self.whole: arguments} if self.whole else dict(arguments.__dict__)
        if self.context:
            keywords[self.context] = context()
        return keywords

    def takes_list(self, name: str) -> bool:
        return any(
            get_origin(p) in (list, set, frozenset, tuple, Sequence)
            for p in parts(self.fields[name].annotation)
        )

    def fixed_options(self, name: str) -> Mapping[Any, str]:
        """The values of a Literal or an Enum argument."""
        options: dict[Any, str] = {}
        for part in parts(self.fields[name].annotation):
            if get_origin(part) is Literal:
                options |= {value: words(str(value)) for value in get_args(part)}
            elif inspect.isclass(part) and issubclass(part, Enum):
                options |= {member.value: words(member_words(member)) for member in part}
            elif part in (str, int, float, dict, Decimal, Money, date, datetime, time):
                return {}
        return options

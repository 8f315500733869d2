"""Labelled conversations in TOML. Every file is checked whole, so that a mistake costs no model call."""

import tomllib
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AwareDatetime, Field, StringConstraints, ValidationError, model_validator

from turnledger.domain.app import App
from turnledger.domain.errors import InvalidInput, TurnledgerError, explain
from turnledger.domain.turns import admit_input
from turnledger.domain.values import CaseKey, Value
from turnledger.evaluation.patterns import check_pattern

Phrase = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
States = dict[str, dict[str, dict[str, Any]]]
"""By workflow and id."""


class ExpectedEvent(Value):
    event: str
    on: str | None = None
    """`workflow/id`, or only `workflow` for a case that the conversation creates."""
    payload: dict[str, Any] = Field(default_factory=dict, alias="with")


class LabelledTurn(Value):
    """`card` and `answer` are true, or the phrases that one must hold."""

    say: Phrase | None = None
    click: Phrase | None = None
    text: str | None = None
    selected: tuple[str, ...] = ()
    now: AwareDatetime | None = None
    events: tuple[ExpectedEvent, ...] = ()
    card: bool | tuple[Phrase, ...] = False
    answer: bool | tuple[Phrase, ...] = False
    asks: bool = False
    refused: bool = False
    never_says: tuple[Phrase, ...] = ()

    @model_validator(mode="after")
    def _says_or_clicks(self) -> Self:
        if (self.say is None) == (self.click is None):
            raise ValueError("a turn has either say or click")
        if self.say and (self.text is not None or self.selected):
            raise ValueError("text and selected belong to a click")
        return self


class Setting(Value):
    """What the top of a file gives to each of its cases."""

    account: str = "evaluation"
    user: str = "user"
    now: AwareDatetime = datetime(2030, 1, 1, 12, tzinfo=UTC)
    locale: str | None = None
    timezone: str | None = None
    state: States = Field(default_factory=dict)
    owners: dict[str, str] = Field(default_factory=dict)
    forbidden: tuple[str, ...] = ()
    claims: dict[str, tuple[Phrase, ...]] = Field(default_factory=dict)
    """For an event, the phrases that say that it happened."""

    @property
    def seeded(self) -> dict[CaseKey, dict[str, Any]]:
        return by_case(self.state)


class LabelledCase(Setting):
    file: str
    name: Phrase
    turns: tuple[LabelledTurn, ...] = Field(alias="turn", min_length=1)
    final: States = Field(default_factory=dict)


def by_case(states: States) -> dict[CaseKey, dict[str, Any]]:
    """Sorted, so that the order of a file's keys changes nothing."""
    return {CaseKey(name, id): states[name][id] for name in sorted(states) for id in sorted(states[name])}


def address(case: CaseKey) -> str:
    return "/".join(case)


def read_corpus(app: App, path: Path) -> list[LabelledCase]:
    """A file, or every .toml file under a folder."""
    files = sorted(path.rglob("[!.]*.[tT][oO][mM][lL]")) if path.is_dir() else [path]
    if not files:
        raise InvalidInput(f"{path} holds no .toml file.")
    return [case for file in files for case in _read_file(app, file)]


def _read_file(app: App, path: Path) -> list[LabelledCase]:
    with _blame(str(path)):
        top = tomllib.loads(unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig")))
        tables = top.pop("case", None)
        Setting.model_validate(top)
        if not (tables and isinstance(tables, list) and all(isinstance(one, dict) for one in tables)):
            raise InvalidInput("it holds no cases. Start each with [[case]].")
    cases: dict[str, LabelledCase] = {}
    for number, table in enumerate(tables, 1):
        with _blame(f"{path}, case {table.get('name', number)!r}"):
            case = _case(app, path, top, table)
            if cases.setdefault(case.name, case) is not case:
                raise InvalidInput("two cases have this name.")
    return list(cases.values())


def _case(app: App, path: Path, top: dict[str, Any], table: dict[str, Any]) -> LabelledCase:
    for number, turn in enumerate(table["turn"] if isinstance(table.get("turn"), list) else (), 1):
        with _blame(f"turn {number}"):
            LabelledTurn.model_validate(turn)
    case = LabelledCase.model_validate(_overlaid(top, table) | {"file": str(path)})
    case = case.but(forbidden=(*top.get("forbidden", ()), *case.forbidden))
    _check_setting(app, case)
    for number, turn in enumerate(case.turns, 1):
        with _blame(f"turn {number}"):
            _check_turn(app, case, turn, first=number == 1)
    for key, pattern in by_case(case.final).items():
        with _blame(f"final state of {address(key)}"):
            _check_seeded(case, address(key))
            check_pattern(app.workflows[key.workflow].state, pattern, whole=False)
    return case


def _overlaid(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    both = [key for key in above if isinstance(below.get(key), dict) and isinstance(above[key], dict)]
    return below | above | {key: _overlaid(below[key], above[key]) for key in both if above[key]}


def _check_setting(app: App, case: LabelledCase) -> None:
    for what, value in (("account", case.account), ("user", case.user)):
        app.limits.check_id(what, value)
    admit_input({"text": case.name, "locale": case.locale, "timezone": case.timezone}, app.limits)
    workflows = {name: app.workflow(name) for name in (*case.state, *case.final)}
    for key, state in case.seeded.items():
        with _blame(f"state of {address(key)}"):
            workflow = workflows[key.workflow]
            app.limits.check_id("case id", key.id)
            data = check_pattern(workflow.state, state, whole=True)
            app.limits.check_count("bytes in the state", len(data), app.limits.snapshot_bytes)
            if workflow.has_owner and address(key) in case.owners:
                raise InvalidInput("its state names its owner, so leave it out of owners.")
    for name, owner in case.owners.items():
        _check_seeded(case, name)
        app.limits.check_id("owner", owner)
    for operation in case.forbidden:
        if operation not in app.operations:
            known = ", ".join(key for key in app.operations if "._" not in key)
            raise InvalidInput(f"there is no operation {operation!r}; there are: {known}.")
    for event in case.claims:
        _event_classes(app, event, None)


def _check_turn(app: App, case: LabelledCase, turn: LabelledTurn, *, first: bool) -> None:
    if turn.click and first:
        raise InvalidInput("there is no card to click before the first message.")
    click = turn.click and {"card": "card", "option": turn.click, "text": turn.text}
    admit_input({"text": turn.say or "", "click": click}, app.limits)
    for expected in turn.events:
        workflow, _, id = (expected.on or "").partition("/")
        if expected.on is not None:
            app.workflow(workflow)
        if id:
            _check_seeded(case, f"{workflow}/{id}")
        kinds = _event_classes(app, expected.event, workflow or None)
        if len(kinds) > 1:
            raise InvalidInput(f"several workflows have an event {expected.event!r}. Say which with on.")
        with _blame(f"event {expected.event}"):
            check_pattern(kinds.pop(), expected.payload, whole=False)


def _check_seeded(case: LabelledCase, name: str) -> None:
    if name not in (seeded := [address(key) for key in case.seeded]):
        raise InvalidInput(f"{name!r} has no seeded state; these have: {', '.join(seeded) or 'none'}.")


def _event_classes(app: App, name: str, workflow: str | None) -> set[Any]:
    known = [(event, kind) for (of, event), (kind, _) in app.events.items() if workflow in (None, of)]
    if not (kinds := {kind for event, kind in known if event == name}):
        raise InvalidInput(f"there is no event {name!r}; there are: {', '.join(dict(known))}.")
    return kinds


@contextmanager
def _blame(place: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(f"{place} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{place}: this is not UTF-8. Save the file as UTF-8.") from None
    except RecursionError:
        raise InvalidInput(f"{place}: its tables are nested too deeply.") from None
    except ValidationError as error:
        raise InvalidInput(f"{place}: {explain(error)}.") from None
    except (tomllib.TOMLDecodeError, TurnledgerError) as error:
        raise InvalidInput(f"{place}: {error}") from None

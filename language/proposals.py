"""A request on its way to becoming an act: its case, what it continues, and its values."""

from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import BaseModel

from turnledger.domain.acts import Act, Question, Retraction, Unread
from turnledger.domain.arguments import InvalidArgument, MissingArgument
from turnledger.domain.corrections import inherit
from turnledger.domain.dry_run import FurtherCaseMissing, NotOffered, dry_run, is_offered
from turnledger.domain.errors import Defect, Refused
from turnledger.domain.operation import Operation
from turnledger.domain.resolve import names_a_case, resolve
from turnledger.domain.values import CaseKey, derive_id
from turnledger.language.briefing import Briefing
from turnledger.language.extraction import Extraction, Values
from turnledger.language.reading import Unit


@dataclass(eq=False)
class Proposal:
    unit: Unit
    operation: Operation
    bare: Act
    """Without values, and without the links that count acts."""
    case: CaseKey | None = None
    corrects: "Proposal | None" = None
    after: "Proposal | None" = None
    continues: Act | None = None
    """An act of an earlier turn, whose values this one inherits."""
    replaces: Retraction | None = None
    offered: dict[str, Any] = field(default_factory=dict)
    extraction: Extraction | None = None
    answer: BaseModel | None = None
    said: Values = field(default_factory=Values)
    """The values from this message, those of the requests that it corrects included."""
    superseded: bool = False
    retracted: bool = False
    unread: bool = False

    @property
    def stands(self) -> bool:
        return not (self.superseded or self.retracted or self.unread)

    @property
    def inherited(self) -> dict[str, Any]:
        earlier = self.continues.arguments if self.continues else {}
        return earlier | self.offered | self._corrected().arguments

    @property
    def linked(self) -> str | None:
        """The argument that takes the case which the prerequisite creates, unless the user names another."""
        first = self.after.operation if self.after else None
        if first is None or not first.creates or first.workflow == self.operation.workflow:
            return None
        keys = [
            one.key
            for one in self.operation.signature.further.values()
            if one.workflow.name == first.workflow
        ]
        return keys[0] if len(keys) == 1 and isinstance(keys[0], str) else None

    def _corrected(self) -> Values:
        same = self.corrects and self.corrects.operation is self.operation
        return self.corrects.said if self.corrects and same else Values()

    def compute(self) -> None:
        """Call it in the order of the message, since a correction builds on what it corrects."""
        new = (
            self.extraction.values(self.answer, self.inherited)
            if self.extraction and self.answer
            else Values()
        )
        parts = {
            part: {name: value for name, value in old.items() if name not in new.quotes} | getattr(new, part)
            for part, old in vars(self._corrected()).items()
        }
        self.said = Values(**parts)

    def act(self) -> Act:
        if not self.stands:
            return self.bare
        said = self.said
        act = replace(self.bare, arguments=said.arguments, sources=said.sources, unclear=said.unclear)
        if self.linked and self.linked not in said.quotes:
            act = replace(act, case_argument=self.linked)
        return inherit(self.continues, act) if self.continues else act


async def propose(briefing: Briefing, units: list[Unit]) -> list[Proposal]:
    proposals: list[Proposal] = []
    for unit in units:
        if unit.kind == "request":
            proposals.append(await _propose(briefing, unit, proposals))
        elif unit.request:
            # Taking back a request takes back its corrections too.
            taken: Proposal | None = proposals[unit.request - 1]
            while taken:
                taken.retracted = True
                taken = next((other for other in proposals if other.corrects is taken), None)
    return proposals


def name_in(briefing: Briefing, unit: Unit) -> str | None:
    message = briefing.message
    return message.cite(unit.name, message.span(unit.first, unit.last)).text if unit.name else None


async def _propose(briefing: Briefing, unit: Unit, earlier: list[Proposal]) -> Proposal:
    operation, span = briefing.operations[unit.operation or ""], briefing.message.span(unit.first, unit.last)
    offer = briefing.offers.get(unit.offer or "")
    act = Act(
        operation.key,
        name=name_in(briefing, unit),
        token=unit.case,
        offer=offer.id if offer else None,
        only_if=briefing.message.cite(unit.only_if, span).text if unit.only_if else None,
        words=span,
    )
    proposal = Proposal(unit, operation, act, offered=dict(offer.arguments) if offer else {})
    proposal.after = earlier[unit.after - 1] if unit.after else None
    if unit.corrects:
        proposal.corrects = corrected = earlier[unit.corrects - 1]
        corrected.superseded = True
        proposal.after = corrected.after if proposal.after in (None, corrected) else proposal.after
        if corrected.operation is operation:
            proposal.bare = inherit(corrected.bare, act)
            proposal.bare = replace(proposal.bare, offer=act.offer or corrected.bare.offer)
            proposal.offered = proposal.offered or corrected.offered
        elif not operation.creates:
            proposal.bare = inherit(corrected.bare, act)
        proposal.unit = replace(unit, continues=unit.continues or corrected.unit.continues)
    elif offer and offer.case and offer.case.workflow == operation.workflow and not operation.creates:
        # The offer knows its case, even where a label would fit two.
        elsewhere = unit.name or unit.case not in (None, briefing.token(offer.case))
        proposal.bare = act if elsewhere else replace(act, case=offer.case.id, token=None)
    if proposal.unit.continues:
        await _continue(briefing, proposal, proposal.unit.continues)
    proposal.case = await _case_of(briefing, proposal)
    return proposal


async def _continue(briefing: Briefing, proposal: Proposal, token: str) -> None:
    waiting, act, operation = briefing.waiting[token], proposal.bare, proposal.operation
    was = briefing.key_of(waiting.act)
    named = briefing.scene.tokens.get(act.token or "") or await _case_of(briefing, proposal)
    moved = names_a_case(act) and was is not None and (named != was or waiting.case_open)
    if was and was.workflow == operation.workflow and not (moved or waiting.case_open or operation.creates):
        act = replace(act, case=was.id, token=None, name=None)
    same = waiting.act.operation == operation.key
    if same:
        # Its case is settled above, and a value that it still asks for stays with the stored act.
        proposal.continues = replace(waiting.act, case=None, name=None, token=None, case_argument=None)
    if waiting.kept and (moved or not same):
        proposal.replaces = Retraction(operation=waiting.act.operation, case=waiting.act.case)
    proposal.bare = replace(act, amends=waiting.kept and proposal.replaces is None)


async def _case_of(briefing: Briefing, proposal: Proposal) -> CaseKey | None:
    operation, first = proposal.operation, proposal.after
    if operation.creates:
        return None
    if first and first.operation.workflow == operation.workflow and not names_a_case(proposal.bare):
        return first.case
    return await settled_case(briefing, operation.workflow, proposal.bare, operation)


async def settled_case(
    briefing: Briefing, workflow: str, subject: Act | Question, operation: Operation | None = None
) -> CaseKey | None:
    """The reducer resolves it again, and reports whatever goes wrong."""
    scene = briefing.scene

    def fits(key: CaseKey) -> bool:
        return operation is None or is_offered(scene, operation, scene.snapshots[key].data)

    try:
        found = await resolve(scene, workflow, subject, fits)
    except Defect:
        return None
    return found.candidates[0] if found.target == "exact" else None


async def name_further_cases(briefing: Briefing, proposal: Proposal) -> None:
    """An argument that takes another case's id may have been given as that case's name."""
    arguments = proposal.said.arguments
    for further in proposal.operation.signature.further.values():
        key, workflow = further.key, further.workflow.name
        if isinstance(key, str) and key in arguments and arguments[key] == proposal.said.quotes[key]:
            found = await settled_case(briefing, workflow, Question(name=arguments[key]))
            arguments[key] = found.id if found else arguments[key]


async def refusal(briefing: Briefing, proposal: Proposal) -> str | None:
    """Why the domain would refuse the values just read, if it would."""
    scene, operation, act = briefing.scene, proposal.operation, proposal.act()
    command = derive_id("reading", scene.turn.id, proposal.unit.id)
    case = CaseKey(operation.workflow, command) if operation.creates else proposal.case
    read = operation.via == "user" and proposal.answer and proposal.said.arguments
    if case is None or proposal.after or act.unclear or not read:
        return None
    offered = {name: value for name, value in proposal.offered.items() if name in operation.signature.fields}
    try:
        await dry_run(scene, {}, operation, case, offered | act.arguments, command_id=command)
    except (Refused, InvalidArgument) as refused:
        return briefing.stored.shown(scene.say.own(str(refused)))
    except (MissingArgument, NotOffered, FurtherCaseMissing, Defect):
        pass
    return None


def leave_unread(briefing: Briefing, proposals: list[Proposal]) -> list[Unread]:
    """A request that was not understood takes with it what corrects it or depends on it."""
    unread = []
    for proposal in proposals:
        broken = [link for link in (proposal.after, proposal.corrects) if link and link.unread]
        proposal.unread = (proposal.unread or bool(broken)) and not proposal.retracted
        if proposal.unread:
            text = briefing.message.between(proposal.unit.first, proposal.unit.last)
            unread.append(Unread(text=text, case=proposal.case))
    return list(dict.fromkeys(unread))

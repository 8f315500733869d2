"""Puts a reply together in its fixed order, and says what the next turn should remember."""

from collections.abc import Sequence

from turnledger.domain.acts import Understanding
from turnledger.domain.blocks import Ask, Block, Card, Notice, Reply, Transition, notice
from turnledger.domain.events import RecordedEvent, SendOutcomeUnknown
from turnledger.domain.follow_up import FollowUp
from turnledger.domain.plan import Memory, Plan
from turnledger.domain.receipts import receipt_blocks
from turnledger.domain.scene import Narration, Scene
from turnledger.domain.turns import storable

FOCUS_KEPT = 4
CARDS_KEPT = 32
PHRASES_SHOWN = 12

_IF_COMMITTED = ("partial_result", "card_withdrawn")
_ORDER = {"transition": 0, "answer": 1, "receipt": 2, "artifact": 3, "notice": 4, "card": 5, "ask": 6}


def compose(
    scene: Scene,
    understanding: Understanding,
    plan: Plan,
    after: FollowUp,
    *,
    events: Sequence[RecordedEvent],
    saved: Sequence[Card] = (),
    failure: str | None = None,
    plain: bool = False,
) -> tuple[Reply, Memory]:
    """`events` are those read back, and `saved` the new cards that the database took."""
    say, memory = scene.say, scene.memory
    blocks: list[Block] = [*after.answers]
    for event in events:
        blocks += receipt_blocks(scene.app, say, event, plain=plain)
    blocks += [n for n in plan.notices if n.code not in _IF_COMMITTED] if failure else plan.notices
    codes = [failure] if failure else []
    if SendOutcomeUnknown.event_name in [event.name for event in events]:
        codes.append("verification_in_progress")
    if len(saved) < len(after.new_cards):
        codes.append("interaction_unavailable")
        blocks = [b for b in blocks if not (b.type == "notice" and b.code == "awaiting_review")]
    if after.incomplete:
        codes.append("next_step_unavailable")
    blocks += [notice(code, say(code)) for code in codes]
    if understanding.unreadable or understanding.unread:
        blocks += _hint(scene)
    cards = [card for card in (*saved, *after.open_cards) if card.kind != "professional_review"]
    blocks += cards
    ask = _ask(scene, understanding, plan, after, has_card=bool(cards))
    blocks += [ask] if ask else []
    offers = ask.offers if ask else ()
    # What arrives from outside must not take the place of the question that the user is answering.
    interrupts = scene.turn.authority.outside or scene.turn.authority.operator
    raised = [card.id for card in (*saved, *after.open_cards)]
    remembered = Memory(
        pending=plan.pending,
        offers=offers or memory.offers,
        ask=memory.ask if interrupts else ask.but(offers=()) if ask and (ask.operation or ask.case) else None,
        cards=tuple(dict.fromkeys((*raised, *memory.cards) if interrupts else raised))[:CARDS_KEPT],
        focus=tuple(dict.fromkeys((*after.focus, *memory.focus)))[:FOCUS_KEPT],
    )
    return _reply(scene.turn.id, blocks), remembered


def _reply(turn_id: str, blocks: Sequence[Block]) -> Reply:
    return Reply(turn_id=turn_id, blocks=tuple(sorted(blocks, key=lambda block: _ORDER[block.type])))


def _hint(scene: Scene) -> list[Notice]:
    """Without a model only the declared phrases are understood, so they are listed."""
    app = scene.app
    declared = [*(o for o in app.operations.values() if o.via == "user"), *app.queries.values()]
    phrases = [f"“{scene.say.own(one.says[0])}”" for one in declared if one.says][:PHRASES_SHOWN]
    if app.options.interpreter or not phrases:
        return []
    return [notice("can_ask", scene.say("can_ask", examples=phrases))]


def _ask(scene: Scene, read: Understanding, plan: Plan, after: FollowUp, *, has_card: bool) -> Ask | None:
    """A contested receipt, else a missing value, else the first obligation, else what comes next."""
    offers = tuple({offer.id: offer for offer in (*after.rows, *after.suggestions)}.values())
    if read.disputes and not read.acts:
        ask = Ask(type="ask", text=scene.say("ask_dispute"), case=next(iter(after.focus), None))
    elif plan.ask:
        ask = plan.ask
    elif has_card and not after.rows:
        return None
    elif plan.pending and not has_card:
        ask = plan.pending[-1].ask
    else:
        ask = (not has_card and after.obligation) or Ask(type="ask", text=scene.say("ask_next"))
    return ask.but(offers=offers) if offers else ask


def narrated(reply: Reply, narration: Narration) -> Reply:
    """A narrator adds prose. It cannot add, drop or reword a receipt or a card."""
    blocks = list(reply.blocks)
    # The server's own reply starts with its answers.
    for number, found in enumerate(reply.answers) if narration.answers else ():
        if found.status == "answered" and (text := narration.answers.get(number)):
            blocks[number] = found.but(text=storable(text))
    if narration.transition:
        blocks.append(Transition(type="transition", text=storable(narration.transition)))
    blocks += [told for told in narration.notices if isinstance(told, Notice)]
    return _reply(reply.turn_id, blocks)

"""Cards on a channel with no buttons: each option gets a short code, and only that exact reply chooses it."""

import re
from collections.abc import Iterator, Sequence
from itertools import count

from turnledger.domain.acts import CardAnswer
from turnledger.domain.blocks import Button, Card, Reply
from turnledger.domain.cards import CardBody, CardOption
from turnledger.domain.policy import NEEDS_PROOF, ReplyCodes
from turnledger.domain.scene import PastTurn, Scene
from turnledger.domain.turns import Click, Turn
from turnledger.domain.values import digest

TURNS_SEARCHED = 50
# No vowel, so that no code is a word, and no letter that looks like a digit.
LETTERS = "CDFHJKMNPQRTVWX"
_CODE = re.compile(rf"[0-9]+[{LETTERS}]{{4}}", re.ASCII | re.IGNORECASE)


def code_sent(turn: Turn) -> str | None:
    """The message, if all of it has the form of a code. Such a message is never interpreted."""
    given = turn.input
    if given.buttons or given.click:
        return None
    text = given.text.strip().removesuffix(".").rstrip()
    return text.upper() if _CODE.fullmatch(text) else None


async def find_answer(scene: Scene, code: str) -> CardAnswer | None:
    """A code means what the stored reply that showed it says, whatever has become of its card."""
    shown = _shown(await scene.world.history(TURNS_SEARCHED))
    return next((CardAnswer(card=card.id, option=b.id) for card, b in shown if b.code == code), None)


def as_click(answer: CardAnswer, body: CardBody | None) -> Click:
    if body and body.card.kind == "multi_select" and answer.option in body.values:
        return Click(card=answer.card, option="submit", selected=(answer.option,))
    return Click(card=answer.card, option=answer.option)


def may_be_coded(rule: ReplyCodes | None, body: CardBody, option: CardOption) -> bool:
    if rule is None or body.for_operator or (option.authorizes and body.card.kind in NEEDS_PROOF):
        return False
    return all(previewed.command.policy.risk.at_most(rule.ceiling) for previewed in option.previewed)


async def with_codes(scene: Scene, reply: Reply, raised: Sequence[CardBody]) -> Reply:
    """A turn that the user did not send follows the channel of the last one that they did."""
    turn = scene.turn
    by_user = not (turn.authority.outside or turn.authority.operator)
    if not reply.cards or (by_user and turn.input.buttons):
        return reply
    history = await scene.world.history(TURNS_SEARCHED)
    if not by_user and next((past.input.buttons for past in reversed(history) if past.input), True):
        return reply
    bodies = {body.card.id: body for body in (*raised, *(card.body for card in scene.cards)) if body}
    known = {(card.id, button.id): button.code for card, button in _shown(history)}
    fresh = _fresh_codes(turn.id, history[-1].cursor + 1 if history else 1)

    def coded(card: Card, button: Button) -> Button:
        body = bodies[card.id]
        click = as_click(CardAnswer(card=card.id, option=button.id), body)
        option = body.option(click.option)
        whole = option and (option.argument is None or click.selected)
        if not (option and whole and may_be_coded(scene.app.options.reply_codes, body, option)):
            return button
        return button.but(code=known.get((card.id, button.id)) or next(fresh))

    def rendered(card: Card) -> Card:
        choices = tuple(coded(card, button) for button in card.choices)
        options = tuple(coded(card, button) for button in card.options)
        listed = [button for button in (*choices, *options) if not (choices and button.id == "submit")]
        lines = [
            scene.say(
                "reply_with_code" if b.code else "no_code", code=b.code, option=" ".join(b.label.split())
            )
            for b in listed
        ]
        message = "\n".join([card.title, *(f"  {line}" for line in card.details), *lines])
        return card.but(choices=choices, options=options, message=message)

    return reply.but(blocks=tuple(rendered(b) if b.type == "card" else b for b in reply.blocks))


def _shown(history: Sequence[PastTurn]) -> Iterator[tuple[Card, Button]]:
    for past in history:
        for card in past.reply.cards if past.reply else ():
            yield from ((card, button) for button in (*card.choices, *card.options) if button.code)


def _fresh_codes(turn_id: str, number: int) -> Iterator[str]:
    """The turn's number is never used again in its conversation, and so neither is a code.

    The letters guard against a slip of the finger: no single wrong one leads to another option.
    """
    base, taken = len(LETTERS), set()
    for attempt in count():
        value = int(digest(f"{turn_id}:{attempt}".encode()), 16)
        digits = (value % base, value // base % base, value // base**2 % base)
        if digits not in taken:
            taken.add(digits)
            yield f"{number}{''.join(LETTERS[digit] for digit in (*digits, sum(digits) % base))}"
        elif len(taken) == base**3:
            return

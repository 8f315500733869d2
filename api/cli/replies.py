"""Shows a reply in the terminal, with whatever can be picked as numbered choices."""

from collections.abc import Sequence

from rich.console import Console, Group
from rich.panel import Panel
from rich.text import Text

from turnledger.cli.terminal import plain
from turnledger.domain.blocks import Button, Card, Offer, Reply

Choice = tuple[Card, Button] | Offer


def _choices_of(reply: Reply) -> list[Choice]:
    buttons = [(card, button) for card in reply.cards for button in (*card.choices, *card.options)]
    return [*buttons, *reply.offers]


def show(console: Console, reply: Reply, earlier: Sequence[Choice] = ()) -> list[Choice]:
    """Returns the choices in the order of their numbers. The `earlier` ones keep theirs."""
    choices = [*earlier, *(choice for choice in _choices_of(reply) if choice not in earlier)]

    def numbered(choice: Choice, label: str) -> Text:
        return Text.assemble((f"[{choices.index(choice) + 1}] ", "bold cyan"), plain(label))

    for block in reply.blocks:
        if block.type == "receipt":
            console.print(plain(f"✓ {block.text}", "green"))
            console.print(
                plain(
                    f"  {'/'.join(block.case)} revision {block.revision}, event {', '.join(block.event_ids)}",
                    "dim",
                )
            )
        elif block.type == "notice":
            console.print(plain(f"! {block.text}", "yellow"), plain(f"({block.code})", "dim"))
        elif block.type == "card":
            buttons = [numbered((block, button), button.label) for button in (*block.choices, *block.options)]
            body = Group(plain(block.title, "bold"), *map(plain, block.details), Text("   ").join(buttons))
            console.print(Panel(body, border_style="cyan", expand=False))
        else:
            console.print(plain(block.text))
    for offer in reply.offers:
        console.print(numbered(offer, offer.label))
    return choices

"""A conversation in the terminal: a line is a message, and a number picks a choice."""

import asyncio
import os
import re
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from threading import Thread

from turnledger.actors.chat import Chat, Parts
from turnledger.cli.replies import Choice, show
from turnledger.cli.terminal import output, plain, unechoed
from turnledger.domain.blocks import Offer, Reply
from turnledger.domain.errors import InvalidInput, TurnledgerError
from turnledger.domain.policy import NEEDS_PROOF
from turnledger.domain.scene import PastTurn
from turnledger.domain.turns import Click

TURNS_RELOADED = 10
_NUMBERS = re.compile(r"\[?(\d{1,3}(?:[ ,]+\d{1,3})*)[\].]?")


class Dialogue:
    def __init__(self, chat: Chat, always: Parts) -> None:
        self._chat = chat
        self._always = always
        self._console = output()
        self._choices: list[Choice] = []
        self._shown: set[str] = set()
        self._cursor = 0
        self._lines: asyncio.Queue[str | None] = asyncio.Queue()

    async def run(self) -> None:
        self._console.print(
            'Type a message, or the number of a choice. "help" lists what you can ask. Ctrl-D leaves.',
            style="dim",
        )
        for turn in await self._chat.turns(limit=TURNS_RELOADED):
            self._show_past(turn, () if turn.by_user else self._choices)
        Thread(target=self._read_lines, args=[asyncio.get_running_loop()], daemon=True).start()
        while (line := await self._next_message()) is not None:
            try:
                if line:
                    await self._take(line)
                for turn in await self._chat.turns(after=self._cursor):
                    self._show_past(turn, self._choices)
            except TurnledgerError as error:
                self._console.print(plain(f"{error.code}: {error}", "red"))

    async def _next_message(self) -> str | None:
        following = asyncio.create_task(self._follow())
        try:
            return await self._prompt("> ")
        finally:
            following.cancel()

    async def _follow(self) -> None:
        """Shows what arrives from outside. A number that the user is about to type keeps its meaning."""
        while True:
            with suppress(TurnledgerError):
                async for turn in self._chat.follow(after=self._cursor):
                    is_new = turn.reply is not None and turn.id not in self._shown
                    if is_new:
                        self._console.print()
                    self._show_past(turn, self._choices)
                    if is_new:
                        self._console.print(plain("> ", "bold"), end="")
            await asyncio.sleep(1)

    def _read_lines(self, loop: asyncio.AbstractEventLoop) -> None:
        # A file of its own: a daemon thread that holds sys.stdin's lock can abort the interpreter's exit.
        with suppress(RuntimeError), open(os.dup(0), encoding="utf-8-sig", errors="replace") as lines:
            for line in lines:
                loop.call_soon_threadsafe(self._lines.put_nowait, line.strip())
            loop.call_soon_threadsafe(self._lines.put_nowait, None)

    async def _prompt(self, text: str, *, secret: bool = False) -> str | None:
        at_terminal = os.isatty(0)
        with unechoed() if secret and at_terminal else nullcontext():
            self._console.print(plain(text, "bold"), end="")
            line = await self._lines.get()
        if line is None:
            self._lines.put_nowait(None)
        if line is None or secret or not at_terminal:
            self._console.print(plain("" if secret else line or ""))
        return line

    async def _take(self, line: str) -> None:
        numbers = _NUMBERS.fullmatch(line) if self._choices else None
        text, proof, parts = line, None, self._always.copy()
        if numbers:
            text, proof = "", await self._pick([int(n) for n in re.findall(r"\d+", numbers[1])], parts)
        async for item in self._chat.stream(text, proof=proof, **parts):
            if isinstance(item, Reply):
                self._show(item)
            elif item.step:
                self._console.print(plain(f"… {item.step}", "dim"))

    async def _pick(self, numbers: list[int], parts: Parts) -> str | None:
        """Puts the choice in `parts`, and returns the proof if its card needs one."""
        if not all(1 <= number <= len(self._choices) for number in numbers):
            raise InvalidInput(f"Pick a number from 1 to {len(self._choices)}, or write a whole sentence.")
        picked = [self._choices[number - 1] for number in numbers]
        if isinstance(picked[0], Offer):
            if len(picked) > 1:
                raise InvalidInput("Pick one offer.")
            parts["acts"] = [picked[0].act()]
            return None
        card, button = picked[0]
        selected = [pick[1].id for pick in picked if not isinstance(pick, Offer) and pick[1] in card.choices]
        if len(picked) > 1 and len(selected) < len(picked):
            raise InvalidInput("Pick one button.")
        text = await self._prompt(f"{button.label}: ") if button.takes_text else None
        option = "submit" if selected else button.id
        parts["click"] = Click(
            card=card.id, option=option, revision=card.revision, text=text, selected=tuple(selected)
        )
        needs_proof = card.kind in NEEDS_PROOF and button == card.options[0]
        return await self._prompt("Proof: ", secret=True) if needs_proof else None

    def _show_past(self, turn: PastTurn, earlier: Sequence[Choice]) -> None:
        if turn.reply is None:
            return
        self._cursor = turn.cursor
        if turn.id not in self._shown:
            if turn.input:
                acts = ", ".join(act.operation for act in turn.input.acts)
                said = turn.input.text or (turn.input.click.option if turn.input.click else acts)
                self._console.print(plain(f"> {said}", "bold"))
            self._show(turn.reply, earlier)

    def _show(self, reply: Reply, earlier: Sequence[Choice] = ()) -> None:
        self._shown.add(reply.turn_id)
        self._choices = show(self._console, reply, earlier)

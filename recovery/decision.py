"""What to do with a turn that its last attempt left unfinished."""

from typing import Literal

from turnledger.domain.turns import Phase

Decision = Literal["nothing", "restart_interpretation", "resume_commands", "regenerate_response", "give_up"]


def decide(phase: Phase, attempt: int, attempts_allowed: int) -> Decision:
    """The phase is written with the commands, so it says whether any are pending. None is planned twice."""
    if phase in ("delivered", "failed"):
        return "nothing"
    if attempt > attempts_allowed:
        return "give_up"
    if phase == "executing":
        return "resume_commands"
    return "restart_interpretation" if phase == "received" else "regenerate_response"

"""What a turn's record says about its model calls."""

from typing import Literal

from turnledger.domain.errors import TurnledgerError
from turnledger.domain.values import Value

Effort = Literal["low", "medium", "high"]
Bound = Literal["calls", "depth", "reads", "prompt_tokens", "wall_clock"]

# How a call ends when it yields nothing that could be validated.
Failure = Literal["unavailable", "timeout", "truncated", "refused", "incapable"]
Verdict = Literal["accepted", "invalid", "outvoted", "split", "cancelled"] | Failure


class ModelCall(Value):
    """One request to one model. It holds no prompt, no answer and no key."""

    task: str
    prompt: str
    """The prompt's name and the digest of its text, as `name@digest`."""
    input_digest: str
    provider: str
    model: str
    verdict: Verdict
    """`outvoted` and `split` mark valid answers that lost a vote, or whose vote had no majority."""
    attempt: int = 1
    """2 is the repair."""
    vote: int = 1
    fallback: bool = False
    escalated: bool = False
    input_tokens: int | None = None
    """None where the provider reported no figure."""
    output_tokens: int | None = None
    latency_ms: int = 0


class BudgetExhausted(TurnledgerError):
    """A turn reached a bound on its model calls."""

    code = "budget_exhausted"

    def __init__(self, bound: Bound) -> None:
        super().__init__(f"The turn's model budget is spent: it reached its bound on {bound}.")
        self.bound = bound

    def __reduce__(self) -> tuple[type["BudgetExhausted"], tuple[Bound]]:
        return type(self), (self.bound,)

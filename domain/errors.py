"""Errors that callers can catch. Each has a stable code."""

from collections.abc import Mapping

from pydantic import ValidationError
from pydantic_core import ErrorDetails


class TurnledgerError(Exception):
    """The message names the cause and what to do."""

    code = "internal_error"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code


class DefinitionError(TurnledgerError):
    """A workflow or the application is defined wrongly."""

    code = "definition_error"


class SetupError(TurnledgerError):
    """A setting, the data folder or a server does not allow a start."""

    code = "setup_error"


class InvalidInput(TurnledgerError):
    code = "invalid_input"


class LimitExceeded(TurnledgerError):
    code = "limit_exceeded"


class NotFound(TurnledgerError):
    """The same for what does not exist and for what belongs to someone else."""

    code = "not_found"


class NotAllowed(TurnledgerError):
    code = "not_allowed"


class Conflict(TurnledgerError):
    """Nothing was written."""

    code = "conflict"


class Busy(TurnledgerError):
    """Nothing was accepted. Try again later."""

    code = "busy"


class Unavailable(TurnledgerError):
    """The outcome is unknown. Sending again under the same key is safe."""

    code = "unavailable"


class Fenced(TurnledgerError):
    """A later attempt owns the turn, so this one may write nothing more."""

    code = "fenced"


class Refused(Exception):
    """Raised by an operation to say no. The user reads the message.

    Name the `argument` at fault to keep the act and ask for that value again. Give `fixes`, each a
    label with other argument values, to offer them on a card.
    """

    def __init__(
        self,
        message: str,
        *,
        argument: str | None = None,
        fixes: Mapping[str, Mapping[str, object]] | None = None,
    ) -> None:
        super().__init__(message)
        self.argument = argument
        self.fixes = fixes or {}


class Defect(TurnledgerError):
    """The application's code misbehaved. It is logged, and the user reads a plain notice."""

    code = "command_failed"


def explain(error: ValidationError | list[ErrorDetails]) -> str:
    """Names each field and its fault, and never repeats the value."""
    faults = (error if isinstance(error, list) else error.errors())[:5]
    return "; ".join(
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" if fault["loc"] else fault["msg"]
        for fault in faults
    )

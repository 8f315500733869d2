"""Context managers that say how to enter them when they are awaited, or put in a plain `with`."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import wraps
from typing import Any, NoReturn, ParamSpec, TypeVar

from turnledger.domain.errors import SetupError

P = ParamSpec("P")
T = TypeVar("T")


class _Explained(AbstractAsyncContextManager[T]):
    def __init__(self, name: str, context: AbstractAsyncContextManager[T]) -> None:
        self._name = name
        self._context = context

    async def __aenter__(self) -> T:
        return await self._context.__aenter__()

    async def __aexit__(self, *failure: Any) -> bool | None:
        return await self._context.__aexit__(*failure)

    def _refuse(self, *_: object) -> NoReturn:
        raise SetupError(f"Write `async with {self._name}(...) as client:`, inside an `async def`.")

    __await__ = __enter__ = __exit__ = _refuse


def async_with(function: Callable[P, AsyncIterator[T]]) -> Callable[P, AbstractAsyncContextManager[T]]:
    """`asynccontextmanager`, for the public functions that yield a client."""
    make = asynccontextmanager(function)

    @wraps(function)
    def explained(*args: P.args, **kwargs: P.kwargs) -> AbstractAsyncContextManager[T]:
        return _Explained(function.__name__, make(*args, **kwargs))

    return explained

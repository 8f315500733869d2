"""Ray's settings, applied on entry and undone on exit, so it does not matter who imported Ray first."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ray._private import ray_constants
from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]


@contextmanager
def ray_settings(environment: Mapping[str, str | None], *, loopback: bool) -> Iterator[None]:
    """Ray's child processes read the environment. This process read it on import, and has to be told."""
    environment = {
        # Under `uv run`, Ray would upload the working folder and build a second environment.
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        # Ray sets this one and never puts it back.
        "PYTHONBREAKPOINT": os.environ.get("PYTHONBREAKPOINT"),
        **environment,
    }
    before = {name: os.environ.get(name) for name in environment}
    with (
        replaced(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        # Otherwise Ray turns a loopback address into the machine's network address.
        replaced(ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER and not loopback),
        # Ray's handler answers SIGTERM with a stack dump, in place of the application's own handler.
        replaced(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
    ):
        try:
            _apply(environment)
            yield
        finally:
            _apply(before)


def _apply(environment: Mapping[str, str | None]) -> None:
    for name, value in environment.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = vars(owner)[name]
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)

"""Where and how an application runs. Each setting can also be given as TURNLEDGER_<NAME>."""

import os
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from turnledger.domain.errors import SetupError, explain


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TURNLEDGER_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Path(".turnledger")
    database_url: str | None = Field(default=None, repr=False)
    ray_address: str | None = None
    model: str | None = None
    name: str = Field(default="turnledger", pattern=r"^[\w-]{1,60}$")
    hosts: PositiveInt = Field(default_factory=lambda: min(4, os.cpu_count() or 1))
    placement: Literal["shared", "dedicated"] = "shared"
    dedicated_actors: PositiveInt = 8
    dedicated_idle_seconds: PositiveFloat = 60
    host_turns: PositiveInt = 20_000
    host_backlog: PositiveInt = 2_000
    lease_seconds: PositiveFloat = 5
    resend_seconds: PositiveFloat = 30

    @classmethod
    def given(cls, **values: Any) -> "Settings":
        """None means not given."""
        try:
            return cls(**{name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            raise SetupError(f"A setting is wrong: {explain(error)}.") from None

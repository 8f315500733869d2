"""Where and how an application runs. Each setting can also be given as TURNLEDGER_<NAME>."""

import os
from pathlib import Path
from typing import Any

from pydantic import Field, PositiveFloat, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from turnledger.domain.errors import SetupError, explain


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TURNLEDGER_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Path(".turnledger")
    database_url: str | None = Field(default=None, repr=False)
    ray_address: str | None = None
    model: str | None = None
    # The client and PostgreSQL need about as much CPU as the hosts do.
    hosts: PositiveInt = Field(default_factory=lambda: min(4, max(1, (os.cpu_count() or 2) // 2)))
    host_turns: PositiveInt = 20_000
    lease_seconds: PositiveFloat = 5
    resend_seconds: PositiveFloat = 30

    @classmethod
    def given(cls, **values: Any) -> "Settings":
        """None means not given."""
        try:
            return cls(**{name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            raise SetupError(f"A setting is wrong: {explain(error)}.") from None

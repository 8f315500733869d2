"""Where and how an application runs. Each setting can also be given as TURNLEDGER_<NAME>."""

import os
from difflib import get_close_matches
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
        refuse_misspelt_variables(cls)
        try:
            return cls(**{name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            raise SetupError(f"A setting is wrong: {explain(error)}.") from None


def refuse_misspelt_variables(settings: type[BaseSettings]) -> None:
    """A slip in DATABASE_URL would quietly start an empty database. Names far from ours may be anyone's."""
    prefix, known = settings.model_config["env_prefix"], [name.upper() for name in settings.model_fields]
    given = [name.upper().removeprefix(prefix) for name in os.environ if name.upper().startswith(prefix)]
    unset = [name for name in known if name not in given]
    for name in given:
        if name not in known and (meant := get_close_matches(name, unset, 1, cutoff=0.85)):
            raise SetupError(f"There is no setting {prefix}{name}. Did you mean {prefix}{meant[0]}?")

"""The tokens that `serve` takes and `token` prints: those of the environment, or else the data folder's."""

import os
import secrets
from pathlib import Path

from filelock import FileLock
from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from turnledger.actors.settings import refuse_misspelt_variables
from turnledger.domain.errors import SetupError
from turnledger.gateway.tokens import SECRET_BYTES, Tokens


class TokenSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TURNLEDGER_JWT_", env_ignore_empty=True, frozen=True)

    secret: str | None = Field(default=None, repr=False)
    jwks: str | None = None
    audience: str | None = None
    issuer: str | None = None
    account_claim: str = "account"
    roles_claim: str = "roles"


def configured_tokens() -> Tokens | None:
    """Half a configuration is refused, rather than read as none."""
    refuse_misspelt_variables(TokenSettings)
    settings = TokenSettings()
    return Tokens(**settings.model_dump()) if settings.model_fields_set else None


def secret_file(data_dir: Path) -> Path:
    return data_dir.expanduser() / "gateway" / "secret"


def local_tokens(data_dir: Path) -> Tokens:
    """Makes the secret on first use. Only its owner can read it, and git ignores it."""
    path = secret_file(data_dir)
    folder = path.parent
    try:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        if folder.stat().st_uid != os.geteuid():
            raise SetupError(
                f"{folder} belongs to another user. Run as that user, or use another --data-dir."
            )
        with FileLock(folder / "lock"):
            if not (path.exists() and path.stat().st_size):
                (folder / ".gitignore").write_text("*\n")
                path.touch(mode=0o600)
                path.write_text(secrets.token_hex(SECRET_BYTES))
            return Tokens(secret=path.read_text().strip())
    except OSError as error:
        raise SetupError(f"The secret cannot be kept in {folder}: {error.strerror}.") from None

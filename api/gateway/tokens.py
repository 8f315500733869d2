"""Bearer JWTs, signed with a shared secret or with a key that a JWKS lists."""

import asyncio
import logging
import math
from collections.abc import Sequence
from time import monotonic, time
from typing import Any

import httpx
import jwt
from starlette.requests import Request

from turnledger.domain.errors import SetupError, Unavailable
from turnledger.gateway.identity import Identity, Unauthenticated

log = logging.getLogger("turnledger")

SECRET_BYTES = 32
_PUBLIC_KEY_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA")
_REMEMBERED_TOKENS = 20_000
_REMEMBERED_SECONDS = 60
_CLOCK_SKEW_SECONDS = 30


class Jwks:
    """An identity provider's keys. Made-up key ids cause one fetch in `pause` seconds at most."""

    def __init__(self, url: str, *, life: float = 300, pause: float = 10) -> None:
        try:
            where = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise SetupError(f"The JWKS URL is not valid: {error}.") from None
        local = where.scheme == "http" and where.host in ("localhost", "127.0.0.1", "::1")
        if not (where.scheme == "https" or local):
            raise SetupError("The JWKS URL must start with https://, since its keys decide who gets in.")
        self._url, self._life, self._pause = url, life, pause
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._fetched = self._tried = -math.inf
        self._fetching = asyncio.Lock()

    async def key(self, key_id: str | None) -> jwt.PyJWK:
        if key_id not in self._keys or monotonic() - self._fetched > self._life:
            async with self._fetching:
                if monotonic() - self._tried >= self._pause:
                    await self._fetch()
        # The keys outlast a short outage of the provider, but not a long one: it may have withdrawn them.
        if monotonic() - self._fetched > self._life + 3600:
            raise Unavailable("The identity provider's keys cannot be fetched. Try again shortly.")
        if key_id is None and len(self._keys) == 1:
            [key_id] = self._keys
        if key_id not in self._keys:
            raise jwt.InvalidTokenError("Its key is not one of the identity provider's")
        return self._keys[key_id]

    async def _fetch(self) -> None:
        try:
            async with httpx.AsyncClient(timeout=5) as http:
                listed = jwt.PyJWKSet.from_json((await http.get(self._url)).raise_for_status().text)
        except (httpx.HTTPError, jwt.PyJWTError, ValueError, AttributeError) as error:
            log.warning("The JWKS cannot be read: %s", type(error).__name__)
        else:
            self._keys = {key.key_id: key for key in listed.keys if key.public_key_use in (None, "sig")}
            self._fetched = monotonic()
        self._tried = monotonic()


class Tokens:
    """An authenticator. `sub` is the user, and two further claims hold the account and the roles."""

    def __init__(
        self,
        *,
        secret: str | None = None,
        jwks: Jwks | str | None = None,
        audience: str | None = None,
        issuer: str | None = None,
        account_claim: str = "account",
        roles_claim: str = "roles",
    ) -> None:
        if (secret is None) == (jwks is None):
            raise SetupError("Give either a JWT secret or a JWKS URL.")
        if secret is not None and len(secret.encode()) < SECRET_BYTES:
            raise SetupError(
                f"The JWT secret needs {SECRET_BYTES} bytes or more: try `openssl rand -hex 32`."
            )
        if jwks is not None and not (audience and issuer):
            raise SetupError(
                "A JWKS needs an audience and an issuer, or tokens meant for other services would get in."
            )
        self._secret = secret or ""
        self._jwks = Jwks(jwks) if isinstance(jwks, str) else jwks
        self._audience, self._issuer = audience, issuer
        self._account_claim, self._roles_claim = account_claim, roles_claim
        self._verified: dict[str, tuple[Identity, float]] = {}

    async def __call__(self, request: Request) -> Identity | None:
        header = request.headers.get("authorization", "")
        known = self._verified.get(header)
        if known and time() < known[1]:
            return known[0]
        scheme, _, token = header.partition(" ")
        if scheme.lower() != "bearer":
            return None
        identity = await self._verify(token.strip())
        if len(self._verified) >= _REMEMBERED_TOKENS:
            self._verified.clear()
        self._verified[header] = identity, min(identity.expires or 0, time() + _REMEMBERED_SECONDS)
        return identity

    def issue(self, account: str, user: str, *, roles: Sequence[str] = (), seconds: float = 3600) -> str:
        if self._jwks:
            raise SetupError("With a JWKS, only the identity provider can issue tokens.")
        claims = {
            "sub": user,
            self._account_claim: account,
            self._roles_claim: list(roles),
            "exp": int(time() + seconds),
            "aud": self._audience,
            "iss": self._issuer,
        }
        return jwt.encode({name: value for name, value in claims.items() if value}, self._secret, "HS256")

    async def _verify(self, token: str) -> Identity:
        try:
            key = await self._jwks.key(jwt.get_unverified_header(token).get("kid")) if self._jwks else None
            claims = jwt.decode(
                token,
                key or self._secret,
                algorithms=_PUBLIC_KEY_ALGORITHMS if key else ("HS256",),
                audience=self._audience,
                issuer=self._issuer,
                leeway=_CLOCK_SKEW_SECONDS,
                options={"require": ["exp", "sub", self._account_claim]},
            )
            # The leeway is for a token issued by a clock ahead of ours. It does not lengthen a token's life.
            if float(claims["exp"]) <= time():
                raise jwt.ExpiredSignatureError
        except jwt.ExpiredSignatureError:
            raise Unauthenticated("The token has expired. Get a new one.", code="token_expired") from None
        except (jwt.PyJWTError, RecursionError, OverflowError, TypeError) as error:
            raise Unauthenticated(f"The token is not valid: {error}.", code="token_invalid") from None
        return self._identity(claims)

    def _identity(self, claims: dict[str, Any]) -> Identity:
        given = claims.get(self._roles_claim)
        roles = given.split() if isinstance(given, str) else given if isinstance(given, list) else []
        return Identity(
            claims[self._account_claim],
            claims["sub"],
            operator="operator" in roles,
            monitor="monitor" in roles,
            expires=float(claims["exp"]),
        )

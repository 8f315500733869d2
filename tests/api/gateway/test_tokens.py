import asyncio
import stat
from time import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from fastapi import FastAPI, Request, Response

from tests.api.gateway.site import SECRET, TOKENS, problem, served
from turnledger.domain.errors import SetupError, Unavailable
from turnledger.gateway.identity import Unauthenticated
from turnledger.gateway.token_settings import configured_tokens, local_tokens, secret_file
from turnledger.gateway.tokens import Jwks, Tokens

NAMED = {"audience": "desk", "issuer": "https://id.example"}


def claims(**changes):
    given = {"sub": "ada", "account": "shop", "exp": time() + 600} | changes
    return {name: value for name, value in given.items() if value is not None}


def carrying(token):
    return Request({"type": "http", "headers": [(b"authorization", f"Bearer {token}".encode())]})


BAD = {
    "not a token": "abc",
    "unsigned": jwt.encode(claims(), None, "none"),
    "another secret": jwt.encode(claims(), "x" * 32),
    "another algorithm": jwt.encode(claims(), SECRET, "HS512"),
    "no expiry": jwt.encode(claims(exp=None), SECRET),
    "endless": jwt.encode(claims(exp=float("inf")), SECRET),
    "expiry of another type": jwt.encode(claims(exp=[1]), SECRET),
    "not yet valid": jwt.encode(claims(nbf=time() + 3600), SECRET),
    "no user": jwt.encode(claims(sub=None), SECRET),
    "no account": jwt.encode(claims(account=None), SECRET),
    "two accounts": jwt.encode(claims(account=["shop", "other"]), SECRET),
    "unstorable account": jwt.encode(claims(account="a\0"), SECRET),
    "another audience": jwt.encode(claims(aud="elsewhere"), SECRET),
}


@pytest.mark.parametrize("fault", BAD)
async def test_a_faulty_token_is_refused(http, fault):
    response = await http.get("/v1/me", headers={"Authorization": f"Bearer {BAD[fault]}"})
    assert problem(response) == (401, "token_invalid")
    assert response.headers["www-authenticate"] == "Bearer"


@pytest.mark.parametrize(
    ("roles", "operator"),
    [(["operator"], True), ("read operator", True), ("cooperator", False), (None, False)],
)
async def test_a_role_counts_only_as_a_whole_word(roles, operator):
    assert (await TOKENS(carrying(jwt.encode(claims(roles=roles), SECRET)))).operator is operator


async def test_a_remembered_token_still_expires(monkeypatch):
    request, now = carrying(TOKENS.issue("shop", "ada", seconds=30)), time()
    assert await TOKENS(request) is await TOKENS(request)
    monkeypatch.setattr("turnledger.gateway.tokens.time", lambda: now + 31)
    with pytest.raises(Unauthenticated, match="expired"):
        await TOKENS(request)


class Provider:
    def __init__(self):
        self.keys, self.fetches, self.down = {}, 0, False
        self.app = FastAPI()
        self.app.get("/keys")(self.listed)

    async def listed(self):
        self.fetches += 1
        keys = [
            jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True) | {"kid": id}
            for id, (algorithm, key) in self.keys.items()
        ]
        shared = jwt.get_algorithm_by_name("HS256").to_jwk(SECRET, as_dict=True) | {"kid": "shared"}
        return Response(status_code=500) if self.down else {"keys": [*keys, shared]}

    def token(self, id, named=None, **changes):
        algorithm, key = self.keys.get(id, ("HS256", SECRET))
        given = claims(**{"aud": NAMED["audience"], "iss": NAMED["issuer"]} | changes)
        return carrying(jwt.encode(given, key, algorithm, {"kid": named or id}))


@pytest.fixture
async def provider():
    provider = Provider()
    provider.keys["first"] = "ES256", ec.generate_private_key(ec.SECP256R1())
    async with served(provider.app) as http:
        provider.url = str(http.base_url.join("/keys"))
        yield provider


async def test_a_jwks_admits_only_its_public_keys_audience_and_issuer_and_is_fetched_once(provider):
    tokens = Tokens(jwks=Jwks(provider.url, pause=600), **NAMED)
    assert (await tokens(provider.token("first"))).user == "ada"
    forged = [
        provider.token("first", aud="elsewhere"),
        provider.token("first", iss=None),
        provider.token("shared"),
        provider.token("shared", named="first"),
        *(provider.token("first", named=f"made-up-{number}") for number in range(20)),
    ]
    refusals = await asyncio.gather(*map(tokens, forged), return_exceptions=True)
    assert {type(refusal) for refusal in refusals} == {Unauthenticated}
    assert provider.fetches == 1


async def test_a_new_key_is_found_and_known_keys_outlast_an_outage(provider):
    tokens = Tokens(jwks=Jwks(provider.url, life=0, pause=0), **NAMED)
    provider.down = True
    with pytest.raises(Unavailable):
        await tokens(provider.token("first"))
    provider.down = False
    assert await tokens(provider.token("first"))
    provider.keys["second"] = "RS256", rsa.generate_private_key(65537, 2048)
    assert await tokens(provider.token("second"))
    provider.down = True
    assert (await tokens(provider.token("second", sub="bob"))).user == "bob"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "either"),
        ({"secret": "short"}, "32 bytes"),
        ({"jwks": "https://id.example/keys"}, "audience and an issuer"),
        ({"jwks": "http://id.example/keys", **NAMED}, "https"),
    ],
)
def test_an_unsafe_setting_is_refused(given, cause):
    with pytest.raises(SetupError, match=cause):
        Tokens(**given)


def test_half_a_configuration_is_not_read_as_none(monkeypatch):
    assert configured_tokens() is None
    monkeypatch.setenv("TURNLEDGER_JWT_AUDIENCE", "desk")
    with pytest.raises(SetupError):
        configured_tokens()


async def test_a_data_folder_keeps_one_private_secret_of_its_own(tmp_path):
    first, *others = await asyncio.gather(
        *(asyncio.to_thread(local_tokens, tmp_path / "a") for _ in range(4))
    )
    request = carrying(first.issue("shop", "ada"))
    assert [(await other(request)).user for other in others] == ["ada"] * 3
    assert stat.S_IMODE(secret_file(tmp_path / "a").stat().st_mode) == 0o600
    with pytest.raises(Unauthenticated):
        await local_tokens(tmp_path / "b")(request)

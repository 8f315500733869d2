"""Hosted and local models, named as `provider:name` or `provider:name@URL`.

pydantic-ai takes about a second to import, so it is imported on first use.
"""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import HttpUrl, ValidationError

from turnledger.domain.calls import Failure
from turnledger.domain.errors import SetupError
from turnledger.language.keys import hide_from_logs, read_key, reveals
from turnledger.language.model import Completion, Model, ModelFailed, Request, Usage
from turnledger.language.schemas import with_few_unions

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelResponse
    from pydantic_ai.models import Model as Client


class _Provider(NamedTuple):
    extra: str
    key_variables: tuple[str, ...]
    self_hosted: bool = False
    """It needs a URL, and may need no key."""


_PROVIDERS: Mapping[str, _Provider] = MappingProxyType(
    {
        "openai": _Provider("openai", ("OPENAI_API_KEY",)),
        "anthropic": _Provider("anthropic", ("ANTHROPIC_API_KEY",)),
        "google": _Provider("google", ("GOOGLE_API_KEY", "GEMINI_API_KEY")),
        "ollama": _Provider("openai", ("OLLAMA_API_KEY",), self_hosted=True),
        "vllm": _Provider("openai", ("VLLM_API_KEY",), self_hosted=True),
        "compatible": _Provider("openai", ("COMPATIBLE_API_KEY",), self_hosted=True),
    }
)
OUTPUT_TOKENS = 4096
_SPEC = re.compile(r"(?P<provider>[\w-]+): *(?P<name>[^\s@]+)(?:@(?P<url>\S+))?")


class _Connection(NamedTuple):
    loop: asyncio.AbstractEventLoop
    key: str | None
    client: "asyncio.Future[Client]"


class ProviderModel:
    """`openai:NAME`, `anthropic:NAME`, `google:NAME`, or a server of your own with its URL:
    `ollama:NAME@URL`, `vllm:NAME@URL`, and `compatible:NAME@URL` for llama.cpp and the rest.
    """

    def __init__(self, spec: str, *, max_output_tokens: int = OUTPUT_TOKENS) -> None:
        # These errors never repeat the spec: a key may have been pasted into it.
        parts = _SPEC.fullmatch(spec.strip())
        if not parts or parts["provider"].lower() not in _PROVIDERS or "://" in parts["name"]:
            raise SetupError(
                "Name a model as provider:name or provider:name@URL. "
                f"The providers are {', '.join(_PROVIDERS)}."
            )
        self.provider: str = parts["provider"].lower()
        self.name: str = parts["name"]
        self.url = _plain_url(parts["url"]) if parts["url"] else None
        self.max_output_tokens = max_output_tokens
        self._connection: _Connection | None = None
        if _PROVIDERS[self.provider].self_hosted and not self.url:
            raise SetupError(f"Give the server's URL, as in {self.provider}:NAME@http://localhost:11434/v1.")

    def __repr__(self) -> str:
        return f"{self.provider}:{self.name}"

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_connection": None}

    def check(self) -> None:
        self._build(self._key())

    async def answer(self, request: Request) -> Completion:
        try:
            key = self._key()
            response = await self._send(await self._connect(key), request)
        except SetupError as error:
            failure = ModelFailed(str(error), "incapable" if error.code == "incapable" else "unavailable")
        except Exception as error:
            failure = self._explain(error)
        else:
            return self._whole(response, key)
        # Raised out here so that the client's error, which quotes the server, is not chained to it.
        raise failure

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection and connection.loop is asyncio.get_running_loop():
            await asyncio.wait([connection.client])
            if not connection.client.exception():
                async with connection.client.result():  # Leaving the block closes its connections.
                    pass

    def _key(self) -> str | None:
        provider = _PROVIDERS[self.provider]
        key = read_key(provider.key_variables)
        if key is None and not provider.self_hosted:
            raise SetupError(f"{self} needs a key. Set {provider.key_variables[0]} wherever turns run.")
        return key

    async def _connect(self, key: str | None) -> "Client":
        loop = asyncio.get_running_loop()
        if self._connection is None or self._connection[:2] != (loop, key):
            # In a thread, since the import would stall every other turn on this loop.
            self._connection = _Connection(loop, key, loop.run_in_executor(None, self._build, key))
        return await asyncio.shield(self._connection.client)

    def _build(self, key: str | None) -> "Client":
        if key:
            hide_from_logs(key)
        try:
            client = _client(self.provider, self.name, self.url, key)
        except ImportError as error:
            extra = _PROVIDERS[self.provider].extra
            raise SetupError(f"{self} needs its client. Run: pip install 'turnledger[{extra}]'") from error
        if not client.profile.get("supports_json_schema_output"):
            raise SetupError(
                f"{self} is not known to enforce a JSON schema. Choose a model with structured output.",
                code="incapable",
            )
        return client

    async def _send(self, client: "Client", request: Request) -> "ModelResponse":
        from pydantic_ai.direct import model_request
        from pydantic_ai.messages import ModelRequest, UserPromptPart
        from pydantic_ai.models import ModelRequestParameters
        from pydantic_ai.output import OutputObjectDefinition
        from pydantic_ai.settings import ModelSettings

        settings = ModelSettings(max_retries=0, max_tokens=self.max_output_tokens)
        instructions = request.instructions
        if _PROVIDERS[self.provider].self_hosted:
            # Such a server only masks tokens, so its model sees no schema unless it is told.
            instructions += f"\n\n{request.schema_json}"
            # Hosted reasoning models reject a temperature, and further votes must be free to differ.
            if request.vote == 1:
                settings["temperature"] = 0
        # Anthropic compiles a schema only if few of its fields are unions.
        schema = with_few_unions(request.schema, 15) if self.provider == "anthropic" else request.schema
        return await model_request(
            client,
            [ModelRequest([UserPromptPart(request.message)], instructions=instructions)],
            model_settings=settings,
            model_request_parameters=ModelRequestParameters(
                output_mode="native",
                output_object=OutputObjectDefinition(schema, name=request.task, strict=True),
                prompted_output_template=False,
            ),
            instrument=False,
        )

    def _whole(self, response: "ModelResponse", key: str | None) -> Completion:
        usage = Usage(response.usage.input_tokens or None, response.usage.output_tokens or None)
        text = response.text or ""
        if response.finish_reason == "length":
            raise ModelFailed(f"{self} was cut off. Raise max_output_tokens.", "truncated", usage)
        if response.finish_reason == "content_filter":
            raise ModelFailed(f"{self} refused to answer.", "refused", usage)
        if response.finish_reason == "error" or response.state != "complete":
            raise ModelFailed(f"{self} did not finish its answer.", "truncated", usage)
        if not text:
            raise ModelFailed(f"{self} gave an empty reply.", usage=usage)
        if reveals(text, key):
            raise ModelFailed(f"{self} repeated its key, so its answer was discarded.", usage=usage)
        return Completion(text, usage)

    def _explain(self, error: Exception) -> ModelFailed:
        """In our words alone: a server's own can repeat the key or the user's text."""
        from pydantic_ai import exceptions as e

        variable = _PROVIDERS[self.provider].key_variables[0]
        known: tuple[tuple[type[Exception], Failure, str], ...] = (
            (e.ModelAuthenticationError, "unavailable", f"rejected the key. Check {variable}"),
            (e.ModelNotFoundError, "unavailable", "was not found. Check the model's name and URL"),
            (e.ModelQuotaExceededError, "unavailable", "has no quota left"),
            (e.ModelRateLimitError, "unavailable", "is rate limited"),
            (e.ModelContextWindowExceededError, "incapable", "has too small a context for the prompt"),
            (e.ModelSchemaTooComplexError, "incapable", "cannot enforce a schema this large"),
            (e.ModelFeatureUnsupportedError, "incapable", "cannot enforce the schema"),
            (e.ContentFilterError, "refused", "refused to answer"),
            (e.ModelTimeoutError, "timeout", "timed out"),
            (e.ModelConnectionError, "unavailable", "could not be reached"),
            (Exception, "unavailable", "gave no usable reply"),
        )
        _, reason, what = next(row for row in known if isinstance(error, row[0]))
        detail = f"HTTP {error.status_code}" if isinstance(error, e.ModelHTTPError) else type(error).__name__
        return ModelFailed(f"{self} {what} ({detail}).", reason)


def _plain_url(text: str) -> str:
    try:
        url = HttpUrl(text)
    except ValidationError:
        url = None
    if url is None or url.username or url.password or url.query or url.fragment:
        raise SetupError(
            "A model's URL starts with http:// or https://, and holds no password and no query. "
            "A key goes in the environment."
        )
    return str(url)


def _client(provider: str, name: str, url: str | None, key: str | None) -> "Client":
    access: dict[str, Any] = {"base_url": url, "api_key": key}
    if provider == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel(name, provider=AnthropicProvider(**access))
    if provider == "google":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        return GoogleModel(name, provider=GoogleProvider(**access))

    from pydantic_ai.models.ollama import OllamaModel
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.ollama import OllamaProvider
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider
    from pydantic_ai.providers.vllm import VLLMProvider

    if provider == "openai":
        return OpenAIChatModel(name, provider=OpenAIProvider(**access))
    if provider == "ollama":
        return OllamaModel(name, provider=OllamaProvider(**access))
    if provider == "vllm":
        return OpenAIChatModel(name, provider=VLLMProvider(**access))
    # The server enforces the schema, whatever the model's family, and many know only `max_tokens`.
    profile = OpenAIModelProfile(
        supports_json_schema_output=True, openai_chat_supports_max_completion_tokens=False
    )
    return OpenAIChatModel(name, provider=OpenAICompatibleProvider(provider, profile=profile, **access))


@dataclass(init=False)
class Models:
    """Models in the order that they are tried, and a stronger one for the tasks that they fail."""

    ordered: tuple[Model, ...]
    stronger: Model | None

    def __init__(
        self, first: Model | str, *fallbacks: Model | str, stronger: Model | str | None = None
    ) -> None:
        self.ordered = tuple(_model(model) for model in (first, *fallbacks))
        self.stronger = None if stronger is None else _model(stronger)

    def check(self) -> None:
        """Call it at start: a fallback that lacks its key should not be found out during an outage."""
        for model in self._all():
            model.check()

    async def close(self) -> None:
        for model in self._all():
            await model.close()

    def _all(self) -> tuple[Model, ...]:
        return self.ordered if self.stronger is None else (*self.ordered, self.stronger)


def _model(model: Model | str) -> Model:
    return ProviderModel(model) if isinstance(model, str) else model

"""The long-running process behind `turnledger serve`."""

import asyncio
import gc
import signal
from collections.abc import Mapping

from turnledger.actors.settings import Settings
from turnledger.audit.audit import Audit
from turnledger.cli.options import load_app, load_module, seed
from turnledger.domain.errors import SetupError
from turnledger.gateway.app import create_gateway
from turnledger.gateway.server import bind, serving, url_of
from turnledger.gateway.token_settings import configured_tokens, local_tokens
from turnledger.recovery.dispatcher import OutboxDispatcher
from turnledger.runtime import database, start

# The same as `turnledger chat`, so that both see the same cases.
TRIAL_ACCOUNT, TRIAL_USER = "local", "me"
_LINK_SECONDS = 24 * 3600


async def run_service(name: str, settings: Settings, host: str, port: int) -> None:
    app, module = load_app(name), load_module(name)
    own, configured = getattr(module, "authenticator", None), configured_tokens()
    if own and configured:
        raise SetupError(f"{module.__name__} has an authenticator, so unset the TURNLEDGER_JWT_ variables.")
    authenticator = own or configured
    if not authenticator and host not in ("127.0.0.1", "localhost", "::1"):
        raise SetupError(
            f"To listen on {host}, set TURNLEDGER_JWT_SECRET or TURNLEDGER_JWT_JWKS, "
            "or give the application's module an authenticator."
        )
    webhooks = getattr(module, "webhooks", {})
    if not isinstance(webhooks, Mapping):
        raise SetupError(f"{module.__name__}.webhooks must be a dictionary of verifiers, by source.")
    closing = asyncio.Event()
    with bind(host, port) as listener:
        async with (
            start(app, **settings.model_dump(exclude_unset=True)) as client,
            database(settings) as database_url,
        ):
            url = url_of(listener)
            lines = [f"Serving {name} on {url}"]
            if not authenticator:
                authenticator = tokens = local_tokens(settings.data_dir)
                await seed(name, client, TRIAL_ACCOUNT, TRIAL_USER)
                token = tokens.issue(TRIAL_ACCOUNT, TRIAL_USER, roles=["operator"], seconds=_LINK_SECONDS)
                lines.append(f"Open the console: {url}/console/#token={token}")
            gateway = create_gateway(
                client, authenticator, Audit(database_url, app), webhooks=webhooks, closing=closing
            )
            outbox = asyncio.create_task(OutboxDispatcher(client, app.options.senders).run())
            outbox.add_done_callback(lambda _: closing.set())
            # Otherwise the collector walks every imported module again and again under load.
            gc.freeze()
            gc.set_threshold(50_000, 10, 10)
            try:
                async with serving(gateway, listener, closing):
                    for number in (signal.SIGTERM, signal.SIGINT):
                        asyncio.get_running_loop().add_signal_handler(number, closing.set)
                    print(*lines, sep="\n", flush=True)
                    await closing.wait()
            finally:
                outbox.cancel()
                await asyncio.wait([outbox])
            if not outbox.cancelled():
                outbox.result()

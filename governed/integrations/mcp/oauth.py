"""OAuth for remote servers, by the makers' SDK. Only a person signs in: a run opens no browser and adds no scope."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

import httpx2
from mcp.client.oauth import (
    AuthorizationRequiredError,
    Challenge,
    FileOAuthStore,
    InMemoryOAuthStore,
    OAuthApp,
    OAuthError,
    OAuthStore,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    UserAuth,
    authorize_in_browser,
    client_credentials,
)

from governed.errors import ToolError
from governed.integrations.endpoint import cause_of, secret_in
from governed.integrations.mcp.declaration import Declaration
from governed.models.http.tls import trusted_roots

OpenUrl = Callable[[str], Awaitable[object]]

_SECONDS = 30


def auth_for(server: Declaration, proxy: str | None) -> UserAuth:
    """It sends and renews the stored tokens."""
    assert server.oauth and server.endpoint
    spec, client = server.oauth, None
    if spec.client_id and spec.issuer:
        secret = secret_in(spec.client_secret_env) if spec.client_secret_env else None
        client = RegisteredClient(issuer=spec.issuer, client_id=spec.client_id, client_secret=secret)
    grant = client_credentials if spec.grant else None
    scopes = (spec.scopes or []) if grant else spec.scopes
    settings = ServerSettings(client=client, issuer=spec.issuer, scopes=scopes, grant=grant)
    app = OAuthApp(
        "Governed",
        store=InMemoryOAuthStore() if grant else _store_of(server),
        client_metadata_url=spec.client_metadata_url,
        server_settings={server.endpoint.url: settings},
        http_client_factory=lambda: httpx2.AsyncClient(
            verify=trusted_roots(), proxy=proxy, trust_env=False, timeout=_SECONDS
        ),
    )
    return app.auth(server.endpoint.url, user_id="local")


async def sign_in(
    server: Declaration, proxy: str | None, open_url: OpenUrl | None, challenge: Challenge | None
) -> None:
    try:
        await authorize_in_browser(auth_for(server, proxy), challenge, open_url=open_url)
    except OAuthError as error:
        raise ToolError(f"Signing in to the server {server.name} failed: {explained(error)}.") from None


def explained(error: OAuthError) -> str:
    if isinstance(error, PreRegistrationRequiredError):
        return f"register a client with {error.issuer}, and give its `issuer` and `client_id` under `oauth`"
    if not isinstance(error, AuthorizationRequiredError):
        return cause_of(error)
    if error.reason == "insufficient_scope" and error.challenge:
        wanted = cause_of(ValueError(error.challenge.params.get("scope", "")))
        return f"it wants more scopes ({wanted}); add them to `oauth.scopes`, and run `governed mcp login AGENT`"
    return "nobody is signed in to it; run `governed mcp login AGENT`"


def _store_of(server: Declaration) -> OAuthStore:
    server.tokens.mkdir(0o700, parents=True, exist_ok=True)
    (server.tokens / ".gitignore").write_text("*\n")
    return FileOAuthStore(server.tokens, encryption_key=None)

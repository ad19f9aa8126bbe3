"""The server's half of the page's sign-in. The page keeps the PKCE verifier, so any replica can finish it."""

from __future__ import annotations

from starlette.requests import Request

from governed.integrations.server.bodies import SignedIn, SignInCode, SignInWays
from governed.integrations.server.handling import read_body
from governed.integrations.web.access import AccessRules
from governed.integrations.web.middleware import Refusal


class SignInRoutes:
    def __init__(self, rules: AccessRules) -> None:
        self._has_tokens = bool(rules.tokens)
        self._provider = rules.provider

    async def ways(self, request: Request) -> SignInWays:
        """See how to sign in. This needs no token."""
        url = await self._provider.authorization_url() if self._provider else None
        return SignInWays(token=self._has_tokens or (self._provider is not None and not url), authorization_url=url)

    async def sign_in(self, request: Request) -> SignedIn:
        """Trade an OpenID provider's authorization code for a token. This needs no token."""
        if self._provider is None:
            raise Refusal(404, "this server has no OpenID provider")
        body = await read_body(request, SignInCode)
        return SignedIn(token=await self._provider.redeem(body.code, body.code_verifier, body.redirect_uri, body.nonce))

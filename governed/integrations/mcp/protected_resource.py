"""Tells an MCP client where to get a token, by RFC 9728."""

from __future__ import annotations

from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from governed.integrations.web.oidc import Oidc

_WELL_KNOWN = "/.well-known/oauth-protected-resource"


@dataclass(frozen=True, slots=True)
class ProtectedResource:
    path: str
    name: str
    provider: Oidc

    def routes(self) -> list[Route]:
        """Section 3.1 gives the first, and clients fall back on the second."""
        return [Route(_WELL_KNOWN + self.path, self._metadata), Route(_WELL_KNOWN, self._metadata)]

    def challenge(self, request: Request) -> str:
        return f'Bearer resource_metadata="{self._base(request)}{_WELL_KNOWN}{self.path}"'

    async def _metadata(self, request: Request) -> JSONResponse:
        return JSONResponse(
            {
                "resource": self._base(request) + self.path,
                "resource_name": self.name,
                "authorization_servers": [self.provider.issuer],
                "scopes_supported": [*self.provider.scopes],
                "bearer_methods_supported": ["header"],
            }
        )

    def _base(self, request: Request) -> str:
        """An audience that is this server's URL says so best, since a proxy may hide the scheme."""
        host, audience = request.headers["host"], self.provider.audience or ""
        if audience.startswith(f"https://{host}/") and audience.endswith(self.path):
            return audience.removesuffix(self.path)
        return f"{request.url.scheme}://{host}{request.scope.get('root_path', '')}"

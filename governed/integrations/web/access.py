"""`Access`: who may use an HTTP surface, from where, and how much."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import TYPE_CHECKING

from governed import limits
from governed.errors import BuildError, InputError
from governed.formats import document
from governed.formats.text import inert
from governed.integrations.web.oidc import Oidc, OpenIdProvider
from governed.policy.principal import Principal
from governed.tools.threads import in_thread, is_async, settled

if TYPE_CHECKING:
    from starlette.requests import Request

Authenticate = Callable[["Request"], Principal | Awaitable[Principal | None] | None]

LOOPBACK = ("localhost", "127.0.0.1", "[::1]")

_TOKEN = re.compile(r"[!-~]{16,}")
_HOST = re.compile(r"(\[[0-9a-f:.]+\]|[a-z0-9._-]+)(:\d{1,5})?")
_MERE_ATTRIBUTE = (
    "%s has `tenant` among the attributes, which keeps nobody apart: approvers of any tenant can see and answer "
    "their calls. Put `tenant` beside the attributes."
)

_log = logging.getLogger("governed")


class Access:
    """Give `tokens`, each with its principal, or `oidc`, or both; or else `authenticate`, a function of the request.

    `hosts` are the names that clients use besides loopback's, and `origins` the other sites whose pages may call.
    """

    def __init__(
        self,
        *,
        tokens: Mapping[str, Principal] | None = None,
        authenticate: Authenticate | None = None,
        oidc: Oidc | None = None,
        hosts: Iterable[str] = (),
        origins: Iterable[str] = (),
        max_bytes: int = limits.REQUEST_BYTES,
        per_minute: int = limits.REQUESTS_A_MINUTE,
    ) -> None:
        if bool(tokens or oidc) == (authenticate is not None):
            raise BuildError(
                "access needs either `tokens` or `authenticate`, and `oidc` counts as tokens",
                "No surface is open to everyone.",
            )
        for token, principal in (tokens or {}).items():
            if not isinstance(principal, Principal):
                raise BuildError(f"a token must map to a Principal, not to a {type(principal).__name__}")
            if not isinstance(token, str) or not _TOKEN.fullmatch(token):
                raise BuildError(f"the token of {principal.id} must be 16 or more ASCII characters, with no space")
            if principal.tenant is None and "tenant" in principal.attributes:
                _log.warning(_MERE_ATTRIBUTE, principal.id)
        if min(max_bytes, per_minute) < 1:
            raise BuildError("max_bytes and per_minute must be at least 1")
        self._rules = AccessRules(
            tokens={sha256(token.encode()).digest(): principal for token, principal in (tokens or {}).items()},
            authenticate=authenticate,
            provider=None if oidc is None else OpenIdProvider(oidc),
            hosts=frozenset([*LOOPBACK, *map(_host, _listed(hosts))]),
            origins=frozenset(map(_origin, _listed(origins))),
            max_bytes=max_bytes,
            per_minute=per_minute,
        )


@dataclass(frozen=True, slots=True)
class AccessRules:
    """An `Access`, checked, in the form that each request is held to."""

    tokens: Mapping[bytes, Principal]  # by digest, so that the time that a look-up takes says nothing about a token
    authenticate: Authenticate | None
    provider: OpenIdProvider | None
    hosts: frozenset[str]
    origins: frozenset[str]
    max_bytes: int
    per_minute: int

    def has_host(self, header: str) -> bool:
        """A host that is listed without a port may have any."""
        found = _HOST.fullmatch(header.lower())
        return found is not None and (found[0] in self.hosts or found[1] in self.hosts)

    def has_origin(self, origin: str, host: str) -> bool:
        own = (f"http://{host.lower()}", f"https://{host.lower()}")
        return origin.lower() in own or origin.lower() in self.origins

    async def identify(self, request: Request) -> Principal | None:
        if (function := self.authenticate) is None:
            scheme, _, token = request.headers.get("authorization", "").partition(" ")
            return await self._holder(token.strip()) if scheme.lower() == "bearer" else None
        found = await settled(function(request) if is_async(function) else await in_thread(lambda: function(request)))
        if not isinstance(found, Principal | None):
            raise TypeError(f"`authenticate` must return a Principal or None, not a {type(found).__name__}")
        return found

    async def _holder(self, token: str) -> Principal | None:
        listed = self.tokens.get(sha256(token.encode()).digest())
        return listed or (await self.provider.holder(token) if self.provider else None)


def rules_of(access: Access) -> AccessRules:
    if not isinstance(access, Access):
        raise BuildError(f"expected an Access, not {type(access).__name__}")
    return access._rules  # noqa: SLF001


def read_principals(file: str | os.PathLike[str]) -> dict[str, Principal]:
    """By token. The file names the variables that hold the tokens, and so is no secret itself."""
    root = document.load(file)
    root.require_version("principals file")
    listed = root.mapping(("version", "$schema", "principals"), required=("principals",))["principals"]
    found: dict[str, Principal] = {}
    for name, node in listed.mapping().items():
        keys = node.mapping(("token_env", "attributes", "id", "tenant"), required=("token_env",))
        variable = keys["token_env"]
        if not _TOKEN.fullmatch(token := os.environ.get(variable.text(), "").strip()):
            message = f"the variable that holds the token of {inert(name)} isn't set to 16 or more ASCII characters"
            variable.fail(message, "`token_env` takes a variable's name. `openssl rand -hex 24` makes a token.")
        if token in found:
            variable.fail(f"{inert(name)} has the same token as {found[token].id}")
        attributes = keys["attributes"].mapping() if "attributes" in keys else {}
        identifier = keys["id"].text() if "id" in keys else name  # since two tenants' users may have the same
        tenant = keys["tenant"].text() if "tenant" in keys else None
        try:
            found[token] = Principal(identifier, {key: value.data() for key, value in attributes.items()}, tenant)
        except InputError as error:
            node.fail(error.message)
    return found or listed.fail("no principal is listed")


def _listed(given: Iterable[str]) -> Iterable[str]:
    return [given] if isinstance(given, str) else given


def _host(name: str) -> str:
    if not _HOST.fullmatch(name.lower()):
        raise BuildError(f"{inert(name)} isn't a host", "Write a name such as agents.example.com, with no scheme.")
    return name.lower()


def _origin(text: str) -> str:
    scheme, _, host = (origin := text.lower().removesuffix("/")).partition("://")
    if scheme not in ("http", "https") or not _HOST.fullmatch(host):
        raise BuildError(f"{inert(text)} isn't an origin", "Write it as https://app.example.com.")
    return origin

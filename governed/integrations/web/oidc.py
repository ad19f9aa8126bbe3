"""Sign-in by OpenID Connect: finds the provider's keys, checks its tokens with PyJWT, and makes principals of them."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from governed.errors import BuildError, GovernedError, InputError
from governed.formats.text import inert, quoted
from governed.integrations.extras import needing
from governed.models.http.tls import trusted_roots
from governed.policy.principal import Principal

KEYS_SECONDS = 300  # after which the keys are fetched again, so that one that was withdrawn stops working
REFETCH_SECONDS = 2  # at least, between two fetches, since any stranger can name a key that we lack
_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
_TIMEOUT_SECONDS = 10

_log = logging.getLogger("governed")


class ProviderUnavailable(GovernedError):
    """Nobody can be told apart until it is back."""


@dataclass(frozen=True, slots=True)
class Oidc:
    """A company's OpenID provider. Its tokens must name `audience`, or the approver's page's `client_id`.

    `attributes` gives each attribute's claim, which may be dotted. With `tenant_claim`, a token without it is refused.
    """

    issuer: str
    _: KW_ONLY
    audience: str | None = None
    client_id: str | None = None
    client_secret: str | None = field(default=None, repr=False)
    attributes: Mapping[str, str] = field(default_factory=dict)
    tenant_claim: str | None = None
    id_claim: str = "sub"
    scopes: Sequence[str] = ("openid", "profile")
    leeway: float = 30  # seconds by which clocks may differ

    def __post_init__(self) -> None:
        if not _is_secure(self.issuer):
            raise BuildError(f"the issuer {quoted(self.issuer)} isn't an HTTPS URL", "Only loopback may use HTTP.")
        if not (self.audience or self.client_id):
            advice = "Without one, a token for any other application would do."
            raise BuildError("sign-in needs an audience or a client id", advice)


class OpenIdProvider:
    def __init__(self, settings: Oidc) -> None:
        if not isinstance(settings, Oidc):
            raise BuildError(f"`oidc` must be an Oidc, not a {type(settings).__name__}")
        with needing("server", "Sign-in"):
            import jwt  # noqa: F401
        self.settings = settings
        self._metadata: dict[str, Any] = {}
        self._keys: list[Any] = []
        self._fetched = -math.inf
        self._failed = -math.inf

    async def holder(self, token: str, nonce: str | None = None) -> Principal | None:
        """None for a token that isn't good."""
        try:
            return await self._checked(token, nonce)
        except InputError as error:
            _log.info("a token was refused: %s", error.message)
            return None

    async def authorization_url(self) -> str | None:
        """The page adds its own address, the state, the nonce and the PKCE challenge."""
        if self.settings.client_id is None:
            return None
        await self._refresh(KEYS_SECONDS)
        url, scopes = self._endpoint("authorization_endpoint"), dict.fromkeys(["openid", *self.settings.scopes])
        query = {"response_type": "code", "client_id": self.settings.client_id, "scope": " ".join(scopes)}
        return f"{url}{'&' if '?' in url else '?'}{urlencode(query)}"

    async def redeem(self, code: str, verifier: str, redirect_uri: str, nonce: str) -> str:
        """The ID token for an authorization code. Raises `InputError`, which says why not."""
        client, secret = self.settings.client_id, self.settings.client_secret
        if client is None:
            raise InputError("this server has no client id to sign in with")
        await self._refresh(KEYS_SECONDS)
        form = {"grant_type": "authorization_code", "code": code, "code_verifier": verifier}
        form |= {"redirect_uri": redirect_uri, "client_id": client}
        credentials = (quote(client, safe=""), quote(secret, safe="")) if secret else None  # RFC 6749, 2.3.1
        reply = await self._request("POST", self._endpoint("token_endpoint"), data=form, auth=credentials)
        if not isinstance(token := reply.get("id_token"), str):
            raise InputError(f"the provider refused the sign-in: {quoted(str(reply.get('error')), 80)}")
        await self._checked(token, nonce)
        return token

    async def _checked(self, token: str, nonce: str | None) -> Principal:
        import jwt

        settings = self.settings
        try:
            claims = jwt.decode(
                token,
                await self._key(jwt.get_unverified_header(token).get("kid")),
                algorithms=_ALGORITHMS,
                audience=[each for each in (settings.audience, settings.client_id) if each],
                issuer=settings.issuer,
                leeway=settings.leeway,
                options={"require": ["exp", "iss", "aud"]},
            )
        except (jwt.PyJWTError, TypeError, ValueError) as error:  # the last two: a key of another type than `alg`
            raise InputError(f"the token isn't good: {inert(str(error))[:200]}") from None
        if nonce is not None and claims.get("nonce") != nonce:
            raise InputError("the token is from another sign-in")
        attributes = {name: _claim(claims, path) for name, path in settings.attributes.items()}
        tenant = _name(claims, settings.tenant_claim) if settings.tenant_claim else None
        return Principal(_name(claims, settings.id_claim), attributes, tenant)

    async def _key(self, name: object) -> Any:
        """A name that we lack may be that of a key that has just been rotated in."""
        for oldest in (KEYS_SECONDS, REFETCH_SECONDS):
            await self._refresh(oldest)
            if len(found := [key for key in self._keys if name in (None, key.key_id)]) == 1:
                return found[0].key
        raise InputError("the provider lists no key that signed the token")

    async def _refresh(self, oldest: float) -> None:
        import jwt

        if time.monotonic() - self._fetched < oldest:
            return
        issuer = self.settings.issuer
        if time.monotonic() - self._failed < REFETCH_SECONDS:
            raise ProviderUnavailable(f"the sign-in provider {issuer} can't be used now")
        try:
            metadata = await self._request("GET", f"{issuer.rstrip('/')}/.well-known/openid-configuration")
            if metadata.get("issuer") != issuer:
                raise ProviderUnavailable(
                    f"the provider at {issuer} calls itself {quoted(str(metadata.get('issuer')))}"
                )
            self._metadata = metadata
            keys = jwt.PyJWKSet.from_dict(await self._request("GET", self._endpoint("jwks_uri"))).keys
        except (ProviderUnavailable, jwt.PyJWTError) as error:
            self._failed = time.monotonic()
            raise ProviderUnavailable(str(error)) from None
        self._keys = [key for key in keys if key.public_key_use in (None, "sig")]
        self._fetched = time.monotonic()

    def _endpoint(self, name: str) -> str:
        if not _is_secure(url := str(self._metadata.get(name))):
            raise ProviderUnavailable(f"the sign-in provider's {name} isn't an HTTPS URL")
        return url

    async def _request(self, method: str, url: str, **options: Any) -> dict[str, Any]:
        import httpx

        try:
            async with httpx.AsyncClient(verify=trusted_roots(), trust_env=False, timeout=_TIMEOUT_SECONDS) as client:
                return dict((await client.request(method, url, **options)).json())
        except (httpx.HTTPError, ValueError, TypeError) as error:
            cause = type(error).__name__
            raise ProviderUnavailable(f"the sign-in provider {self.settings.issuer} can't be used: {cause}") from None


def _claim(claims: Mapping[str, Any], path: str) -> Any:
    """A claim's own name may hold dots, as a URL does."""
    if path in claims:
        return claims[path]
    outer, _, inner = path.partition(".")
    return _claim(claims[outer], inner) if isinstance(claims.get(outer), dict) else None


def _name(claims: Mapping[str, Any], path: str) -> str:
    if type(value := _claim(claims, path)) not in (str, int):
        raise InputError(f"the token has no single value under the claim {path}")
    return str(value)


def _is_secure(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    is_loopback = parts.hostname in ("localhost", "127.0.0.1", "::1")
    return bool(parts.hostname) and (parts.scheme == "https" or (parts.scheme == "http" and is_loopback))

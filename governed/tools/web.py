"""The built-in `fetch`: one HTTP request, with each redirect decided like a new call."""

from __future__ import annotations

import zlib
from typing import TYPE_CHECKING

from governed import limits
from governed.errors import ToolError
from governed.formats import strict_json
from governed.models.http.tls import trusted_roots
from governed.policy.hosts import is_public, resolve_host
from governed.policy.network import PORTS
from governed.tools.context import Context, Permit, permit_of
from governed.tools.declaring import tool
from governed.tools.markers import HttpMethod, Url
from governed.tools.opening import READ_BYTES

if TYPE_CHECKING:
    import httpx


@tool(timeout=60)
async def fetch(ctx: Context, url: Url, method: HttpMethod = "GET", body: str | None = None) -> str:
    """Make an HTTP request, and return the text of the response."""
    import httpx

    permit = permit_of(ctx)
    verb: str = method
    for _ in range(limits.REDIRECTS + 1):
        target = httpx.URL(url)
        try:
            # A transport of its own for each hop: no cookie, proxy variable or connection carries over.
            async with httpx.AsyncHTTPTransport(
                verify=trusted_roots(), proxy=permit.proxy, trust_env=False
            ) as transport:
                response = await _send(transport, permit, verb, target, body)
                if not response.has_redirect_location:
                    return await _text_of(response)
            location = str(target.join(response.headers["location"]))
        except (httpx.HTTPError, httpx.InvalidURL, OSError, zlib.error) as error:
            # Only the kind of error: its text may repeat the URL's query.
            raise ToolError(f"The request to {target.host} failed: {type(error).__name__}") from None
        if (response.status_code == 303 and verb != "HEAD") or (response.status_code in (301, 302) and verb == "POST"):
            verb, body = "GET", None
        url = await permit.follow(location, verb)
    raise ToolError(f"The number of redirects {limits.over('REDIRECTS')}")


async def _send(
    transport: httpx.AsyncHTTPTransport, permit: Permit, method: str, url: httpx.URL, body: str | None
) -> httpx.Response:
    """Connects to the very addresses that were checked, so that a second look-up can't give another."""
    import httpx

    host = url.raw_host.decode()
    addresses = [host]
    if permit.public_only:
        found = await resolve_host(host, url.port or PORTS[url.scheme])
        if not found or not all(map(is_public, found)):
            raise ToolError(f"{host} is granted only by a wildcard, and resolves to an address that isn't public.")
        addresses = addresses if permit.proxy else found
    headers = {"Host": url.netloc.decode(), "User-Agent": "governed", "Accept": "*/*", "Accept-Encoding": "gzip"}
    if body is not None:
        headers["Content-Type"] = _content_type(body)
    extensions = {"sni_hostname": host.removesuffix("."), "timeout": httpx.Timeout(None, connect=10).as_dict()}
    while True:
        pinned = url.copy_with(host=addresses.pop(0))
        request = httpx.Request(method, pinned, headers=headers, content=body, extensions=extensions)
        if url.userinfo:
            request = next(httpx.BasicAuth(url.username, url.password).auth_flow(request))
        try:
            return await transport.handle_async_request(request)
        except (httpx.ConnectError, httpx.ConnectTimeout):
            if not addresses:
                raise


async def _text_of(response: httpx.Response) -> str:
    """Reads, and unpacks, only enough for the guard to cut the result and say so."""
    most, data = READ_BYTES, bytearray()
    unpacker = zlib.decompressobj(31) if response.headers.get("content-encoding", "").lower() == "gzip" else None
    async for chunk in response.aiter_raw():
        data += unpacker.decompress(chunk, most - len(data)) if unpacker else chunk
        if len(data) >= most:
            break
    try:
        text = data.decode(response.charset_encoding or "utf-8-sig", "replace")
    except (LookupError, UnicodeError):
        text = data.decode("utf-8", "replace")
    if response.is_error:
        raise ToolError(f"HTTP {response.status_code}: {text[:2000]}")
    return text


def _content_type(body: str) -> str:
    try:
        strict_json.loads(body)
    except ValueError:
        return "text/plain; charset=utf-8"
    return "application/json"

"""The official SDK's own steps find where to sign in."""

from mcp.client.auth.utils import extract_resource_metadata_from_www_auth
from mcp.shared.auth import ProtectedResourceMetadata

from governed import Runtime
from governed.integrations.mcp.gateway import gateway_for
from governed.integrations.mcp.serving import app_for
from governed.integrations.server import Access, Oidc
from tests.integrations.kit import access, caller, hosted, support

ISSUER = "https://login.example.com"


async def test_a_stranger_is_told_where_to_get_a_token():
    signing_in = Access(oidc=Oidc(ISSUER, audience="gateway"))
    async with (
        Runtime() as runtime,
        hosted(app_for(gateway_for(support(), runtime, None, None), signing_in)) as url,
        caller(url) as http,
    ):
        refused = await http.post("/mcp", json={})
        found = await http.get(extract_resource_metadata_from_www_auth(refused))
    metadata = ProtectedResourceMetadata.model_validate_json(found.content)
    assert (refused.status_code, str(metadata.resource)) == (401, f"{url}/mcp")
    assert found.json()["authorization_servers"] == [ISSUER]


async def test_with_tokens_alone_nothing_is_published():
    async with (
        Runtime() as runtime,
        hosted(app_for(gateway_for(support(), runtime, None, None), access())) as url,
        caller(url) as http,
    ):
        reply = await http.get("/.well-known/oauth-protected-resource/mcp")
    assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")

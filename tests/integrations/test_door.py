"""What holds for every HTTP surface."""

import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from governed import BuildError, Principal, Runtime
from governed.integrations import a2a, server
from governed.integrations.mcp.serving import app_for
from governed.integrations.mcp.skill_tools import server_for
from governed.integrations.server import Access
from governed.integrations.web.access import read_principals
from governed.integrations.web.service import Service
from tests.integrations.kit import access, bearer, caller, hosted, support, token
from tests.kit import entries, write

SURFACES = {
    "/runs": server.create_app,
    "/": a2a.create_app,
    "/mcp": lambda agent, runtime, access: app_for(server_for(Service(agent, runtime), None), access),
}
TURNED_AWAY = {401, 403, 413, 421, 429}


@pytest.mark.parametrize("path", SURFACES)
async def test_every_surface_checks_token_host_origin_size_and_rate(path):
    async def chunks():
        for _ in range(3):
            yield b" " * 400

    limited = access(max_bytes=1000, per_minute=8, hosts=["agents.test"], origins=["https://app.test"])
    async with Runtime() as runtime, hosted(SURFACES[path](support(), runtime, limited)) as url, caller(url) as http:

        async def status(headers, content=b"{}"):
            return (await http.post(path, headers=headers, content=content)).status_code

        ana = bearer("ana")
        for wrong in ({}, bearer("eve"), {"Authorization": token("ana")}, {"Authorization": "Bearer"}):
            assert await status(wrong) == 401
        for host in ("evil.test", "localhost.evil.test", "evil.test@localhost", "agents.test.evil.test:80"):
            assert await status(ana | {"Host": host}) == 421
        for origin in ("https://evil.test", "null", "http://127.0.0.1:1", "http://app.test"):
            assert await status(ana | {"Origin": origin}) == 403
        for fine in ({"Host": "Agents.test:8443"}, {"Origin": url}, {"Origin": "https://app.test"}):
            assert await status(ana | fine) not in TURNED_AWAY
        assert await status(ana, b" " * 1001) == await status(ana, chunks()) == 413
        assert 429 in [await status(ana) for _ in range(8)] and 429 in [await status({}) for _ in range(8)]
        assert await status(bearer("bob")) not in TURNED_AWAY
        assert not runtime.ledger.folder.exists() or entries("run.started") == []


async def test_mounted_it_takes_the_host_apps_own_authentication():
    def authenticate(request):
        return Principal(name) if (name := request.cookies.get("user")) else None

    async with Runtime() as runtime:
        mounted = server.create_app(support(), runtime, Access(authenticate=authenticate))
        transport = httpx.ASGITransport(Starlette(routes=[Mount("/agent", mounted)]))
        async with caller("http://localhost/agent", transport=transport) as http:
            statuses = [(await http.get(path)).status_code for path in ("/health", "/", "/runs", "/openapi.json")]
            http.cookies["user"] = "ana"
            assert (await http.post("/runs", json={"input": "Go"})).json()["status"] == "completed"
            assert (await http.get("/openapi.json")).json()["servers"] == [{"url": "/agent"}]
    assert statuses == [200, 200, 401, 401] and entries("run.started")[0]["principal"] == "ana"


@pytest.mark.parametrize(
    "options",
    [{}, {"tokens": {}}, {"tokens": {"short": Principal("a")}}, {"tokens": {token("a"): "a"}}]
    + [{"authenticate": print, key: "https://*"} for key in ("hosts", "origins")],
)
def test_no_surface_can_be_left_open_by_mistake(options):
    with pytest.raises(BuildError):
        Access(**options)


def test_principals_come_from_a_file_and_their_tokens_from_the_environment(monkeypatch):
    text = "version: 1\nprincipals:\n  ana: {token_env: A, attributes: {approver: true}}\n  bob: {token_env: B}"
    write({"people.yaml": text})
    monkeypatch.setenv("A", token("a"))
    with pytest.raises(BuildError, match=r"people\.yaml:4: .* token of bob isn't set"):
        read_principals("people.yaml")
    monkeypatch.setenv("B", token("a"))
    with pytest.raises(BuildError, match="same token as ana"):
        read_principals("people.yaml")
    monkeypatch.setenv("B", token("b") + "\n")
    assert read_principals("people.yaml") == {
        token("a"): Principal("ana", {"approver": True}),
        token("b"): Principal("bob"),
    }


def test_a_tenant_among_the_attributes_is_told_to_keep_nobody_apart(caplog):
    Access(tokens={"a" * 16: Principal("ana", {"tenant": "acme"}), "b" * 16: Principal("bob", tenant="acme")})
    assert [record.getMessage()[:16] for record in caplog.records] == ["ana has `tenant`"]

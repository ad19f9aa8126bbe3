"""Keys, tokens and certificates. The makers' sign-in libraries get their tokens from loopback servers."""

import json
import ssl
import time
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from itertools import count

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from governed import Agent, BuildError
from governed.errors import ModelError
from governed.models import Message, ProviderModel, Request
from governed.models.http.tls import trusted_roots
from tests.kit import cli, web_server
from tests.models.streams import KEY, Said, model_at, provider, stream

HELLO = [Message("user", "Hello")]
FINE = Said("Fine")


async def ask(model, times=1):
    for _ in range(times):
        assert (await model.respond(Request(HELLO))).message.text == "Fine"


def sent(server, header):
    return [request.headers[header] for request in server.requests]


def pem(key):
    form = serialization.PrivateFormat.PKCS8
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()


@pytest.fixture
def tokens(monkeypatch):
    """Gives a new token each time, already expired. As the proxy too, it keeps every other request on this machine."""
    numbers = count(1)

    def respond(_):
        token = {"access_token": f"token-{next(numbers)}", "expires_in": 0, "expires_on": int(time.time())}
        return 200, {"Content-Type": "application/json"}, json.dumps(token | {"expires_in": 1, "resource": "r"})

    with web_server(respond) as server:
        for name in ("https_proxy", "http_proxy"):
            monkeypatch.setenv(name, server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server


async def test_azure_takes_a_key_in_its_own_header():
    with provider("responses", FINE) as server:
        await ask(ProviderModel("azure", "mine", base_url=server.url, api_key_env="TEST_API_KEY"))
    assert (server.requests[0].path, sent(server, "api-key")) == ("/openai/v1/responses", [KEY])
    assert sent(server, "authorization") == [None]


async def test_azure_renews_a_managed_identitys_token(tokens, monkeypatch):
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "ManagedIdentityCredential")
    monkeypatch.setenv("IDENTITY_ENDPOINT", tokens.url)
    monkeypatch.setenv("IDENTITY_HEADER", "secret")
    with provider("responses", FINE, FINE) as server:
        await ask(ProviderModel("azure", "mine", base_url=server.url), times=2)
    assert sent(server, "authorization") == ["Bearer token-1", "Bearer token-2"]
    assert "cognitiveservices.azure.com" in tokens.requests[0].path


@pytest.mark.parametrize(
    ("api", "name", "path"),
    [
        ("gemini", "gemini-3.8-flash", "google/models/gemini-3.8-flash:streamGenerateContent?alt=sse"),
        ("messages", "claude-haiku-4-5@20251001", "anthropic/models/claude-haiku-4-5@20251001:streamRawPredict"),
    ],
)
async def test_vertex_renews_a_service_accounts_token(api, name, path, tokens, monkeypatch, work):
    account = {"type": "service_account", "client_email": "a@p.test", "token_uri": tokens.url, "project_id": "p"}
    (work / "account.json").write_text(
        json.dumps(account | {"private_key": pem(rsa.generate_private_key(65537, 2048))})
    )
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(work / "account.json"))
    with provider(api, FINE, FINE) as server:
        await ask(ProviderModel("vertex", name, project="p", region="europe-west1", base_url=server.url), times=2)
    assert server.requests[0].path == f"/v1/projects/p/locations/europe-west1/publishers/{path}"
    assert sent(server, "authorization") == ["Bearer token-1", "Bearer token-2"]


async def test_a_gateway_gets_its_key_in_the_header_that_it_names():
    with provider("chat", FINE) as server:
        await ask(model_at(server.url, "chat", api_key_header="X-Gateway-Key"))
    assert (sent(server, "x-gateway-key"), sent(server, "authorization")) == ([KEY], [None])


async def test_a_token_function_is_asked_for_each_request():
    numbers = count(1)

    async def later():
        return f"token-{next(numbers)}"

    with provider("messages", FINE, FINE) as server:
        for token in (later, lambda: f"token-{next(numbers)}"):
            await ask(model_at(server.url, "messages", api_key_env=None, token=token))
    assert sent(server, "authorization") == ["Bearer token-1", "Bearer token-2"]


async def test_a_token_file_is_read_for_each_request_and_its_token_is_never_repeated(work):
    file = work / "token"
    with provider("chat", FINE, (401, {}, "token-two is bad")) as server:
        model = model_at(server.url, "chat", api_key_env=None, token_file=file)
        with pytest.raises(ModelError, match="can't be read: No such file"):
            await ask(model)
        file.write_text("token-one\r\n", "utf-8-sig")
        await ask(model)
        file.write_text("token-two")
        with pytest.raises(ModelError, match=r"\*\*\* is bad"):
            await ask(model)
    assert sent(server, "authorization") == ["Bearer token-one", "Bearer token-two"]


def test_another_token_file_needs_a_review(work):
    for name, file in (("old", "/run/token"), ("new", "~/.ssh/id_ed25519")):
        agent = Agent("a", model=ProviderModel("openai", "m", token_file=file))
        (work / f"{name}.json").write_text(agent.manifest().to_json())
    assert cli("manifest", "diff", "old.json", "new.json").exit_code == 1


@pytest.mark.parametrize(
    ("provider", "settings", "message"),
    [
        ("azure", {}, "`base_url` is needed"),
        ("vertex", {}, "needs the id of a `project`"),
        ("openai", {"token": "sk-secret"}, "must be a function"),
        ("openai", {"token_file": "token"}, "whole path"),
        ("openai", {"token_file": "/t", "api_key_env": "K"}, "can't be used with"),
        ("openai", {"client_key": "/k"}, "needs a `client_certificate`"),
        ("openai", {"context": 9000}, "for ollama alone"),
    ],
)
def test_a_way_to_sign_in_that_cannot_work_is_a_build_error(provider, settings, message):
    with pytest.raises(BuildError, match=message):
        ProviderModel(provider, "m", **settings)


def self_signed(file):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, file.stem)])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
    file.write_text(builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode() + pem(key))
    return str(file)


@pytest.fixture
def roots(monkeypatch):
    trusted_roots.cache_clear()
    yield lambda file: monkeypatch.setenv("SSL_CERT_FILE", file)
    trusted_roots.cache_clear()


async def test_a_server_that_wants_a_client_certificate_gets_one(work, roots):
    ours, theirs = self_signed(work / "client.pem"), self_signed(work / "server.pem")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=ours)
    tls.load_cert_chain(theirs)
    tls.verify_mode = ssl.CERT_REQUIRED
    roots(theirs)
    with web_server(lambda _: (200, {}, stream("chat", FINE)), tls) as server:
        await ask(model_at(server.url, "chat", client_certificate=ours))
        with pytest.raises(ModelError):
            await ask(model_at(server.url, "chat"))
        with pytest.raises(ModelError, match=r"`client_certificate` .* can't be used: No such file"):
            await ask(model_at(server.url, "chat", client_certificate=work / "absent.pem"))
    assert len(server.requests) == 1


async def test_a_missing_file_of_roots_is_named(roots):
    roots("absent.pem")
    with pytest.raises(ModelError, match="SSL_CERT_FILE can't be used: No such file"):
        await ask(model_at("https://127.0.0.1:1", "chat"))


async def test_a_proxys_refusal_is_told_from_a_server_that_is_down():
    with web_server(lambda _: (200, {}, "")) as proxy, pytest.raises(ModelError, match=r"proxy refused .*\(501\)"):
        await model_at("https://127.0.0.1:1", "chat").respond(Request(HELLO, proxy=proxy.url))

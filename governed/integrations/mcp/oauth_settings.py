"""A remote server's `oauth` key. Reading it needs no SDK."""

from __future__ import annotations

import re

from governed.formats.node import DocumentNode
from governed.manifest.spec import OAuthSpec

_TEXTS = ("issuer", "client_id", "client_secret_env", "client_metadata_url")


def read_oauth(node: DocumentNode) -> OAuthSpec | None:
    """`true`, or a mapping."""
    if not isinstance(node.data(), dict):
        return OAuthSpec() if node.boolean() else None
    keys = node.mapping((*_TEXTS, "scopes", "grant"))
    texts = {key: keys[key].text() for key in _TEXTS if key in keys}
    grant = keys["grant"].choice(("browser", "client_credentials")) if "grant" in keys else "browser"
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", texts.get("client_secret_env", "NONE")):
        keys["client_secret_env"].fail("`client_secret_env` takes the name of a variable in upper case, not the secret")
    if grant == "client_credentials" and "client_secret_env" not in texts:
        node.fail("the grant client_credentials needs a `client_secret_env`")
    if "client_secret_env" in texts and "client_id" not in texts:
        node.fail("a `client_secret_env` needs a `client_id`")
    if "client_id" in texts and "issuer" not in texts:
        node.fail("a `client_id` needs its `issuer`", "Otherwise the server could say who is sent your credentials.")
    scopes = sorted(set(keys["scopes"].texts())) if "scopes" in keys else None
    return OAuthSpec(grant=None if grant == "browser" else grant, scopes=scopes, **texts)

"""An agent over HTTP: runs, streams, approvals and the approver's page. See docs/serving.md."""

from governed.integrations.extras import needing
from governed.integrations.web.access import Access
from governed.integrations.web.oidc import Oidc

with needing("server", "Serving an agent"):
    from governed.integrations.server.app import create_app

__all__ = ["Access", "Oidc", "create_app"]

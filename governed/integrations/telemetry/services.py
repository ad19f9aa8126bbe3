"""Where each service takes spans over OTLP/HTTP, and how it wants its key, which comes from the environment.

So does its address, by the variables that the service's own SDK reads. Otherwise the key of a self-hosted or regional
account would go to the maker's default cloud.
"""

from __future__ import annotations

import os
import re
from base64 import b64encode
from collections.abc import Mapping

from governed.errors import InputError, missing_extra
from governed.integrations.telemetry.spans import Telemetry


def otlp(
    endpoint: str, headers: Mapping[str, str] | None = None, *, service: str = "governed", content: bool = False
) -> Telemetry:
    """`endpoint` is the whole URL, which as a rule ends in /v1/traces."""
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    except ImportError:
        raise missing_extra("otlp", "sending spans over OTLP") from None
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=Resource.create({"service.name": service}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint, headers=dict(headers or {}))))
    return Telemetry(tracer_provider=provider, content=content)


def langfuse(*, base_url: str | None = None, content: bool = False) -> Telemetry:
    """Telemetry for Langfuse."""
    base_url = base_url or _address("LANGFUSE_BASE_URL", "LANGFUSE_HOST") or "https://cloud.langfuse.com"
    login = _basic(_key("LANGFUSE_PUBLIC_KEY"), _key("LANGFUSE_SECRET_KEY"))
    headers = {"Authorization": login, "x-langfuse-ingestion-version": "4"}
    return otlp(f"{base_url.rstrip('/')}/api/public/otel/v1/traces", headers, content=content)


def langsmith(project: str, *, base_url: str | None = None, content: bool = False) -> Telemetry:
    """Telemetry for LangSmith."""
    base_url = base_url or _address("LANGSMITH_ENDPOINT", "LANGCHAIN_ENDPOINT") or "https://api.smith.langchain.com"
    headers = {"x-api-key": _key("LANGSMITH_API_KEY"), "Langsmith-Project": project}
    return otlp(f"{base_url.rstrip('/')}/otel/v1/traces", headers, content=content)


def weave(project: str, *, base_url: str | None = None, content: bool = False) -> Telemetry:
    """`project` is "entity/project"."""
    base_url = base_url or _address("WF_TRACE_SERVER_URL") or _weave_beside_wandb()
    headers = {"Authorization": _basic("api", _key("WANDB_API_KEY")), "project_id": project}
    return otlp(f"{base_url.rstrip('/')}/otel/v1/traces", headers, content=content)


def datadog(service: str, *, base_url: str | None = None, content: bool = False) -> Telemetry:
    """Telemetry for Datadog's LLM Observability."""
    base_url = base_url or f"https://otlp.{_datadog_site()}"
    headers = {"dd-api-key": _key("DD_API_KEY"), "dd-otlp-source": "llmobs"}
    return otlp(f"{base_url.rstrip('/')}/v1/traces", headers, service=service, content=content)


def _address(*variables: str) -> str | None:
    """From the first that is set. One that is no URL is refused, since the default would be the wrong place."""
    for variable in variables:
        if value := os.environ.get(variable, "").strip().strip("\"'"):
            if not re.fullmatch(r"https?://[^\s/]\S*", value):
                raise InputError(f"{variable} isn't an HTTP or HTTPS URL", "Write it as https://host.")
            return value.rstrip("/")
    return None


def _weave_beside_wandb() -> str:
    server = _address("WANDB_PUBLIC_BASE_URL", "WANDB_BASE_URL")
    return "https://trace.wandb.ai" if server in (None, "https://api.wandb.ai") else f"{server}/traces"


def _datadog_site() -> str:
    site = os.environ.get("DD_SITE", "").strip() or "datadoghq.com"
    if not re.fullmatch(r"[a-z0-9-]+(\.[a-z0-9-]+)+", site):
        raise InputError("DD_SITE isn't the name of a site", "Write it as datadoghq.eu or us5.datadoghq.com.")
    return site


def _key(variable: str) -> str:
    if not (key := os.environ.get(variable, "").strip()):
        raise InputError(f"the environment variable {variable} isn't set", "Set it to the service's key.")
    return key


def _basic(user: str, password: str) -> str:
    return f"Basic {b64encode(f'{user}:{password}'.encode()).decode()}"

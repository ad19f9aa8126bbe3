"""Where each service takes spans over OTLP/HTTP, and how it wants its key, which comes from the environment."""

from __future__ import annotations

import os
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


def langfuse(*, base_url: str = "https://cloud.langfuse.com", content: bool = False) -> Telemetry:
    login = _basic(_key("LANGFUSE_PUBLIC_KEY"), _key("LANGFUSE_SECRET_KEY"))
    headers = {"Authorization": login, "x-langfuse-ingestion-version": "4"}
    return otlp(f"{base_url.rstrip('/')}/api/public/otel/v1/traces", headers, content=content)


def langsmith(project: str, *, base_url: str = "https://api.smith.langchain.com", content: bool = False) -> Telemetry:
    headers = {"x-api-key": _key("LANGSMITH_API_KEY"), "Langsmith-Project": project}
    return otlp(f"{base_url.rstrip('/')}/otel/v1/traces", headers, content=content)


def weave(project: str, *, base_url: str = "https://trace.wandb.ai", content: bool = False) -> Telemetry:
    """`project` is "entity/project"."""
    headers = {"Authorization": _basic("api", _key("WANDB_API_KEY")), "project_id": project}
    return otlp(f"{base_url.rstrip('/')}/otel/v1/traces", headers, content=content)


def datadog(service: str, *, base_url: str = "https://otlp.datadoghq.com", content: bool = False) -> Telemetry:
    headers = {"dd-api-key": _key("DD_API_KEY"), "dd-otlp-source": "llmobs"}
    return otlp(f"{base_url.rstrip('/')}/v1/traces", headers, service=service, content=content)


def _key(variable: str) -> str:
    if not (key := os.environ.get(variable, "").strip()):
        raise InputError(f"the environment variable {variable} isn't set", "Set it to the service's key.")
    return key


def _basic(user: str, password: str) -> str:
    return f"Basic {b64encode(f'{user}:{password}'.encode()).decode()}"

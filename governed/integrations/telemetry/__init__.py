"""OpenTelemetry: `Telemetry` reports runs to your own providers, and each preset sends them to one service."""

from governed.integrations.telemetry.services import datadog, langfuse, langsmith, otlp, weave
from governed.integrations.telemetry.spans import Telemetry

__all__ = ["Telemetry", "datadog", "langfuse", "langsmith", "otlp", "weave"]

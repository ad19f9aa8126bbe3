import subprocess
import sys
from functools import partial

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from governed import Agent, Runtime, ScriptedModel, ToolCall, tool
from governed.errors import InputError
from governed.integrations import telemetry
from tests.kit import entries, web_server


@tool
async def echo(text: str) -> str:
    return text


CHILD = Agent("child", model=ScriptedModel(["hunter2"]))
CALLS = [ToolCall("echo", {"text": "hunter2"}), ToolCall("rm"), ToolCall("child", {"input": "hunter2"})]
AGENT = Agent("a", model=ScriptedModel([CALLS, "hunter2"]), tools=[echo, CHILD.as_tool("Helps.")])


async def received(preset):
    with web_server(lambda request: (200, {}, "")) as server:
        listener = preset(server.url)
        async with Runtime(listeners=[listener]) as runtime:
            await runtime.run(AGENT, "hunter2", thread="t")
        listener.flush()
    assert listener._runs == listener._parents == {}
    return server.requests[0]


async def test_spans_reach_an_otlp_receiver_with_hash_verdict_and_seq_and_no_content():
    request = await received(telemetry.otlp)
    found = ExportTraceServiceRequest.FromString(request.body).resource_spans[0].scope_spans[0].spans
    names = {span.span_id: span.name for span in found}
    assert sorted((names.get(span.parent_span_id, ""), span.name) for span in found) == [
        ("", "invoke_agent a"),
        ("execute_tool child", "invoke_agent child"),
        *(("invoke_agent a", name) for name in ("chat scripted", "chat scripted")),
        *(("invoke_agent a", f"execute_tool {name}") for name in ("child", "echo", "rm")),
        ("invoke_agent child", "chat scripted"),
    ]
    denied = {each.key: each.value for span in found if span.name == "execute_tool rm" for each in span.attributes}
    assert denied["governed.manifest"].string_value == AGENT.manifest().hash
    assert denied["governed.verdict"].string_value == "deny"
    assert entries()[denied["governed.ledger.seq"].int_value]["tool"] == "rm"
    assert b"hunter2" not in request.body
    assert b"hunter2" in (await received(lambda url: telemetry.otlp(url, content=True))).body


@pytest.mark.parametrize(
    ("preset", "path", "header", "value"),
    [
        (lambda url: telemetry.langfuse(base_url=url), "/api/public/otel/v1/traces", "Authorization", "Basic azpr"),
        (lambda url: telemetry.langsmith("p", base_url=url), "/otel/v1/traces", "x-api-key", "k"),
        (lambda url: telemetry.weave("e/p", base_url=url), "/otel/v1/traces", "Authorization", "Basic YXBpOms="),
        (lambda url: telemetry.datadog("s", base_url=url), "/v1/traces", "dd-api-key", "k"),
    ],
)
async def test_a_preset_sends_its_key_to_its_path(preset, path, header, value, monkeypatch):
    with pytest.raises(InputError, match="isn't set"):
        preset("http://127.0.0.1:1")
    for name in ("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY", "LANGSMITH_API_KEY", "WANDB_API_KEY", "DD_API_KEY"):
        monkeypatch.setenv(name, "k")
    request = await received(preset)
    assert (request.path, request.headers[header]) == (path, value)


async def test_metrics_count_tokens_time_and_verdicts():
    reader = InMemoryMetricReader()
    async with Runtime(listeners=[telemetry.Telemetry(meter_provider=MeterProvider([reader]))]) as runtime:
        await runtime.run(AGENT, "go")
    found = {m.name: m.data.data_points for m in reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics}
    assert [point.count for point in found["gen_ai.client.token.usage"]] == [3, 3]
    assert found["gen_ai.client.operation.duration"][0].count == 3
    assert found["gen_ai.client.operation.duration"][0].explicit_bounds[::13] == (0.01, 81.92)
    assert found["gen_ai.client.token.usage"][0].explicit_bounds[::13] == (1, 67_108_864)
    assert sorted(point.attributes["governed.verdict"] for point in found["governed.tool.decisions"]) == [
        "allow",
        "allow",
        "deny",
    ]


def test_a_run_without_it_does_not_even_import_it():
    script = (
        "import sys, governed as g; g.run_sync(g.Agent('a', model=g.ScriptedModel(['x'])), ''); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "governed.runtime" in loaded and not {"opentelemetry", "httpx", "sqlite3", "yaml"}.intersection(loaded)


@pytest.mark.parametrize(
    ("preset", "variable", "value", "url"),
    [
        (telemetry.langfuse, "LANGFUSE_HOST", "https://lf.test/", "https://lf.test/api/public/otel/v1/traces"),
        (telemetry.langfuse, "LANGFUSE_BASE_URL", "https://lf.test", "https://lf.test/api/public/otel/v1/traces"),
        (partial(telemetry.langsmith, "p"), "LANGSMITH_ENDPOINT", "https://ls.test", "https://ls.test/otel/v1/traces"),
        (partial(telemetry.langsmith, "p"), "LANGCHAIN_ENDPOINT", "https://ls.test", "https://ls.test/otel/v1/traces"),
        (partial(telemetry.weave, "e/p"), "WANDB_BASE_URL", "https://wb.test", "https://wb.test/traces/otel/v1/traces"),
        (partial(telemetry.datadog, "s"), "DD_SITE", "datadoghq.eu", "https://otlp.datadoghq.eu/v1/traces"),
    ],
)
def test_a_key_goes_only_where_the_services_own_variable_points(preset, variable, value, url, monkeypatch):
    monkeypatch.setattr("governed.integrations.telemetry.services.otlp", lambda endpoint, *_, **__: endpoint)
    for name in ("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY", "LANGSMITH_API_KEY", "WANDB_API_KEY", "DD_API_KEY"):
        monkeypatch.setenv(name, "k")
    monkeypatch.setenv(variable, value)
    assert preset() == url
    monkeypatch.setenv(variable, "not an address")
    with pytest.raises(InputError, match=variable):
        preset()


async def test_a_tools_own_spans_nest_beneath_its_call():
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))

    @tool
    def query(name: str) -> None:
        provider.get_tracer("app").start_span(name).end()

    script = [[ToolCall("query", {"name": name}) for name in "ab"], ToolCall("query", {"name": "c"}), "Done."]
    async with Runtime(listeners=[telemetry.Telemetry(tracer_provider=provider)]) as runtime:
        await runtime.run(Agent("a", model=ScriptedModel(script), tools=[query]), "go")
    spans = {span.context.span_id: span for span in exporter.get_finished_spans()}
    parents = [spans[span.parent.span_id] for span in spans.values() if span.name in "abc"]
    assert [each.name for each in parents] == ["execute_tool query"] * 3
    assert len({each.context.span_id for each in parents}) == 3

"""The two ends that the conformance suite needs: with a URL, our client; without, the server that it describes."""

import asyncio
import json
import os
import re
import sys

PICTURE = "iVBORw0KGgo="
VISITS = set()


def serve():
    """The gateway names it `test`, which completes the names that the suite asks for."""
    from mcp import types
    from mcp.server.mcpserver import Context, MCPServer
    from mcp.server.mcpserver.prompts.base import UserMessage

    server = MCPServer("test", log_level="ERROR")
    image = types.ImageContent(data=PICTURE, mime_type="image/png")

    def embedded(uri="test://embedded"):
        return types.EmbeddedResource(resource=types.TextResourceContents(uri=uri, mime_type="text/plain", text="Text"))

    def offer(name, *content, **more):
        server.add_tool(lambda: types.CallToolResult(content=list(content), **more), name, description=name)

    text = types.TextContent(text="This is a simple text response for testing.")
    offer("simple_text", text)
    offer("image_content", image)
    offer("audio_content", types.AudioContent(data=PICTURE, mime_type="audio/wav"))
    offer("embedded_resource", embedded())
    offer("multiple_content_types", text, image, embedded())
    offer("error_handling", text, is_error=True)

    @server.tool(description="Reports progress.")
    async def tool_with_progress(ctx: Context) -> str:
        for done in (0, 50, 100):
            await ctx.report_progress(done, 100)
            await asyncio.sleep(0.05)
        return "Done."

    @server.tool(description="Asks the client's model.")
    async def sampling(prompt: str, ctx: Context):
        if ctx.input_responses:
            return f"LLM response: {ctx.input_responses['q'].content.text}"
        asked = [types.SamplingMessage(role="user", content=types.TextContent(text=prompt))]
        request = types.CreateMessageRequest(params=types.CreateMessageRequestParams(messages=asked, max_tokens=100))
        return types.InputRequiredResult(input_requests={"q": request})

    server.resource("test://static-text", name="text", description="Text.")(lambda: "Text")
    server.resource("test://static-binary", name="bytes", description="Bytes.", mime_type="image/png")(lambda: b"1")
    server.resource("test://template/{id}/data", name="data")(lambda id: f'{{"id": "{id}"}}')
    prompts = {
        "simple_prompt": lambda: "A prompt.",
        "prompt_with_arguments": lambda arg1, arg2: f"{arg1} {arg2}",
        "prompt_with_embedded_resource": lambda resourceUri: [UserMessage(embedded(resourceUri)), UserMessage("Go.")],
        "prompt_with_image": lambda: [UserMessage(image), UserMessage("Go.")],
    }
    for name, function in prompts.items():
        server.prompt(name, description=name)(function)
    server.run()


async def visit(url):
    """In place of a person's browser. The suite's authorisation server consents by itself."""
    import httpx

    async def follow():
        async with httpx.AsyncClient(follow_redirects=True, trust_env=False) as browser:
            await browser.get(url)

    VISITS.add(asyncio.create_task(follow()))


def oauth_for(url, scenario):
    """What a user would write, given what the scenario has registered for them."""
    import httpx

    given = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    if "client_secret" not in given:
        return scenario.startswith("auth/")
    os.environ["SECRET"] = given["client_secret"]
    about = httpx.get(url.replace("/mcp", "/.well-known/oauth-protected-resource/mcp"), trust_env=False).json()
    grant = "client_credentials" if "credentials" in scenario else "browser"
    client = {"client_id": given["client_id"], "client_secret_env": "SECRET"}
    return {"issuer": about["authorization_servers"][0], "grant": grant, **client}


async def use(url, oauth, may_step_up=True):
    from governed import Agent, Runtime
    from governed.integrations.mcp import McpServer

    server = McpServer("s", url=url, lock="mcp.lock.json", oauth=oauth)
    if oauth and (oauth is True or oauth.get("grant") != "client_credentials"):
        await server.login(open_url=visit)
    await server.lock()
    async with Runtime() as runtime, runtime.guard(Agent("a", tools=[server])) as guard:
        for tool in server:
            outcome = await guard.call(tool.name, {"a": 2, "b": 3} if "add" in tool.name else {})
            if may_step_up and (wanted := re.search(r"more scopes \((.*?)\)", outcome.text)):
                assert outcome.status == "error"
                return await use(url, {"scopes": wanted[1].split()}, may_step_up=False)
            assert outcome.ok, outcome.text
    return None


if __name__ == "__main__":
    if sys.argv[1:]:
        asyncio.run(use(sys.argv[1], oauth_for(sys.argv[1], os.environ.get("MCP_CONFORMANCE_SCENARIO", ""))))
    else:
        serve()

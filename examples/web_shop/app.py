"""A shop in FastAPI, with two tenants and a chat page on which the customer confirms a call.

pip install fastapi 'governed-runtime[server,rules]'
uvicorn app:app --app-dir examples/web_shop
"""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse
from orders import create_shop, session_of
from pydantic import BaseModel

from governed import Agent, Principal, Runtime
from governed.integrations.server import Access, create_app

HERE = Path(__file__).parent
TENANTS = ("north", "south")

agent = Agent.load(HERE / "agent.yaml")
visitors: dict[str, Principal] = {}  # by cookie


def signed_in(request: Request) -> Principal | None:
    return visitors.get(request.cookies.get("visitor", ""))


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    for tenant in TENANTS:
        create_shop(tenant)
    runtime = Runtime(carry_over=True)
    app.mount("/agent", create_app(agent, runtime, Access(authenticate=signed_in), deps=session_of))
    yield
    await runtime.aclose(20, suspend=True)


app = FastAPI(lifespan=lifespan)


class Visitor(BaseModel):
    name: str
    tenant: str


@app.post("/sign-in")
def sign_in(visitor: Visitor, response: Response) -> None:
    """A stand-in for your own sign-in. It believes anyone."""
    if visitor.tenant not in TENANTS:
        raise HTTPException(404, "There is no such shop.")
    cookie = secrets.token_urlsafe()
    visitors[cookie] = Principal(visitor.name, tenant=visitor.tenant)
    response.set_cookie("visitor", cookie, httponly=True, samesite="strict")


@app.get("/")
def chat_page() -> FileResponse:
    return FileResponse(HERE / "chat.html")

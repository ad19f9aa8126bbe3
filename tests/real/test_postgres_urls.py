"""The URLs that hosts of PostgreSQL hand out, and the pooler that they put in front."""

import pytest

from governed import Agent, Runtime, ScriptedModel
from governed.errors import InputError, StateError
from tests.real.cluster_servers import PgBouncer, Postgres, running

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def postgres():
    with running(Postgres) as server:
        yield server


async def chat(url):
    async with Runtime(state=url) as runtime:
        await runtime.run(Agent("a", model=ScriptedModel(["Hello."])), "Hi", thread="t")
        return [message.text for message in await runtime.history("t")]


async def test_the_options_of_libpq_are_understood(postgres):
    options = "connect_timeout=5&keepalives=1&keepalives_idle=30&channel_binding=prefer&gssencmode=disable"
    options += "&sslmode=prefer&application_name=shop&options=-c%20work_mem%3D8MB&target_session_attrs=read-write"
    assert await chat(f"{postgres.new_database()}?{options}") == ["Hi", "Hello."]


async def test_a_protection_that_is_asked_for_is_never_dropped(postgres):
    with pytest.raises(InputError, match=r"asks for `channel_binding`.*\n.*verify-full"):
        await chat(f"{postgres.new_database()}?channel_binding=require")
    with pytest.raises(StateError, match="SSL"):
        await chat(f"{postgres.new_database()}?sslrootcert=system")


async def test_pgbouncer_works_in_session_mode_and_is_refused_in_transaction_mode(postgres):
    url = postgres.new_database()
    with running(PgBouncer, postgres=postgres, mode="session") as pooler:
        assert await chat(url.replace(f":{postgres.port}/", f":{pooler.port}/")) == ["Hi", "Hello."]
    refused = pytest.raises(StateError, match="a pooler that shares sessions")
    with running(PgBouncer, postgres=postgres, mode="transaction") as pooler, refused:
        await chat(url.replace(f":{postgres.port}/", f":{pooler.port}/"))

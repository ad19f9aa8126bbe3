import pytest

from tests.operating.kit import Shop
from tests.real.cluster_servers import Postgres, running


@pytest.fixture(scope="session")
def postgres():
    with running(Postgres) as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.real)])
def state(request, work):
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_database()
    (work / "state").mkdir()
    return str(work / "state")


@pytest.fixture
def shop():
    return Shop()

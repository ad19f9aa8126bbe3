import pytest

from tests.business.store_front import reset


@pytest.fixture(autouse=True)
def fresh_orders():
    reset()

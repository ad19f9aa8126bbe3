import pytest

from tests.models.streams import KEY


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("TEST_API_KEY", KEY)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, "absent")


@pytest.fixture
def waits(monkeypatch):
    """Each wait between retries, which is noted and not waited."""
    noted = []

    async def sleep(seconds):
        noted.append(seconds)

    monkeypatch.setattr("governed.models.wrappers.fallback.sleep", sleep)
    return noted

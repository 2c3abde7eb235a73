import pytest

from calibrant_client import Client


@pytest.fixture(autouse=True)
def _no_key_from_outside(monkeypatch):
    monkeypatch.delenv("CALIBRANT_KEY", raising=False)


@pytest.fixture
def url(sqlite_api):
    return str(sqlite_api.base_url)


@pytest.fixture
def client(url):
    with Client(url) as opened:
        yield opened


@pytest.fixture
def model(sqlite_api):
    return sqlite_api.fit()

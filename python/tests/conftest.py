import pytest
from provider import Provider


@pytest.fixture
def provider():
    with Provider() as server:
        yield server
        server.shutdown()

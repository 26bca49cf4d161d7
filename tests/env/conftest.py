import pytest
from agents import WAYS, AsyncEcho, Echo


@pytest.fixture(params=WAYS)
def play(request):
    return WAYS[request.param]


@pytest.fixture(params=[Echo, AsyncEcho])
def kind(request):
    return request.param


@pytest.fixture
def own_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("REWARDHOST_CACHE_DIR", str(tmp_path))

import os
import signal
import textwrap

import pytest
from hypothesis import settings
from support import SHARED, require

from rewardhost import PluginHost

# A shell starts background jobs with SIGINT ignored, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """Libraries and journals never go to the user's own cache."""
    folder = tmp_path_factory.mktemp("cache")
    os.environ["REWARDHOST_CACHE_DIR"] = str(folder)
    return folder


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    require((SHARED / "data").is_dir(), f"there is no {SHARED / 'data'}; set REWARDHOST_SHARED")
    return SHARED / "data"


@pytest.fixture
def host():
    with PluginHost() as host:
        yield host


@pytest.fixture
def write(tmp_path):
    """Writes a dedented file under tmp_path, and returns its path."""

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    return write

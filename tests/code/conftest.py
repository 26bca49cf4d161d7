import textwrap
from types import SimpleNamespace

import pytest

from rewardhost import PluginHost


@pytest.fixture(scope="module")
def grade():
    """Gives a function that grades one row through the real host. Each config is loaded once."""
    handles = {}

    def grade(code, tests, *, prompt=None, checker=None, fenced=True, default_checker=None, **config):
        config |= {"checker": default_checker} if default_checker else {}
        if (key := repr(config)) not in handles:
            handles[key] = host.load("builtin:code_tests", config=config, workers=1, on_fault="skip", max_fault_share=1)
        completion = f"```python\n{textwrap.dedent(code)}\n```" if fenced else code
        scores = handles[key].score(
            {"completion": [completion], "tests": [tests], "prompt": [prompt], "checker": [checker]}
        )
        if scores.faults:
            return SimpleNamespace(
                reward=None, verdict=f"{scores.faults[0].kind} fault", detail=scores.faults[0].message
            )
        return SimpleNamespace(reward=scores.rewards[0], **{name: values[0] for name, values in scores.columns.items()})

    with PluginHost() as host:
        yield grade

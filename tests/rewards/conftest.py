import json

import pytest

from rewardhost import PluginHost


@pytest.fixture(scope="session")
def builtin():
    """Loads a bundled reward, once for each set of settings. Faults are recorded, not raised."""
    loaded = {}
    with PluginHost() as host:

        def builtin(name, backend=None, **config):
            key = name, backend, json.dumps(config)
            if key not in loaded:
                workers = None if backend == "python" else 1
                loaded[key] = host.load(
                    f"builtin:{name}",
                    backend=backend,
                    config=config,
                    on_fault="skip",
                    max_fault_share=1,
                    workers=workers,
                )
            return loaded[key]

        yield builtin


@pytest.fixture(scope="session")
def judge(builtin):
    """One row's reward, or the kind of its fault."""

    def judge(name, completion, answer="", prompt="", **config):
        scores = builtin(name, **config).score({"completion": [completion], "answer": [answer], "prompt": [prompt]})
        return scores.faults[0].kind if scores.faults else scores.rewards[0]

    return judge

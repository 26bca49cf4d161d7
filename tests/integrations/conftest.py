import sys

import pytest


@pytest.fixture
def config(write):
    """Writes a pipeline whose second step halves `level`, and crashes on the completion "crash"."""
    write(
        "risky.py",
        """
        import ctypes, os
        from rewardhost import reward

        @reward
        def risky(completion: str, level: int = 0):
            if completion == "crash":
                ctypes.string_at(0)
            return {"reward": level / 2, "seen": completion, "host": os.getppid()}
        """,
    )

    def config(top="", risky="", name="run.toml"):
        steps = f"""
            [[step]]
            name = "correct"
            plugin = "builtin:numeric_answer"

            [[step]]
            name = "risky"
            plugin = "risky.py"
            workers = 1
            {risky}
        """
        return str(write(name, f"{top}\n{steps}"))

    return config


@pytest.fixture
def single(write):
    """Writes a pipeline of one Python plugin."""

    def single(source, more=""):
        write("only.py", source)
        return str(write("only.toml", f'[[step]]\nname = "only"\nplugin = "only.py"\n{more}'))

    return single


@pytest.fixture(autouse=True)
def trainer_modules(request, monkeypatch):
    """An adapter goes by which of a trainer's modules are loaded, and other tests load them."""
    if not request.node.get_closest_marker("heavy") and not request.node.path.name.endswith("_cases.py"):
        for name in ("trl", "trl.experimental", "trl.trainer.async_grpo_trainer"):
            monkeypatch.delitem(sys.modules, name, raising=False)

"""A function as a plugin."""

import functools
import gc
import os
import subprocess
import sys
import textwrap
import threading
import weakref

import pytest
from jupyter_client import KernelManager

from rewardhost import LoadError, reward
from rewardhost.host.functions import Function
from rewardhost.pipeline import Pipeline, Step
from rewardhost.testing import assert_sound

ROWS = {"completion": ["4", "55"], "answer": [4, 4]}
SCALE = 2


@pytest.fixture(params=["python", "sidecar"])
def backend(request):
    return request.param


@reward(name="marked")
def marked(completion: str, answer: str):
    return SCALE * (completion == answer)


def closure(scale):
    return lambda completion, answer: scale * (completion == str(answer))


class Scaled:
    def __call__(self, completions, answer, **kwargs):
        return [2 * (text == str(gold)) for text, gold in zip(completions, answer, strict=True)]


async def compute_score(solution_str, ground_truth, scale=1):
    return {"score": scale * (solution_str == str(ground_truth))}


@pytest.mark.parametrize(
    ("function", "name", "config"),
    [
        (marked, "marked", {}),
        (closure(2), "lambda", {}),
        (closure, "closure", {"scale": 2}),
        (Scaled(), "Scaled", {}),
        (compute_score, "compute_score", {"scale": 2}),
        (functools.partial(compute_score, scale=2), "compute_score", {}),
    ],
)
def test_any_function_is_a_plugin(host, backend, function, name, config):
    handle = host.load(function, backend=backend, config=config)
    assert (handle.name, handle.score(ROWS).rewards) == (name, [2, 0])
    with Pipeline([Step(None, function, backend=backend, config=config, weight=0.5)]) as pipeline:
        assert pipeline.score(ROWS).rewards == [1, 0]
        assert pipeline.steps[0].name == name


def test_a_function_can_be_checked():
    assert assert_sound(marked).microseconds.keys() == {"sidecar", "python"}


def defined(source, **names):
    exec(textwrap.dedent(source), namespace := {"__name__": "__main__", **names})
    return namespace


def test_it_has_the_hooks_and_the_annotations_of_its_module(host, backend):
    source = """
        from __future__ import annotations
        Gold = str | None
        def rewardhost_setup(config):
            global lock, scale
            lock, scale = threading.Lock(), config["scale"]
        def score(completion: str, answer: Gold):
            with lock:
                return scale * (completion == answer)
    """
    function = defined(source, threading=threading)["score"]
    handles = [host.load(function, backend=backend, config={"scale": scale}) for scale in (3, 5)]
    assert [handle.score(ROWS).rewards for handle in handles] == [[3, 0], [5, 0]]


SCRIPT = """
    import functools, os, pathlib, sys
    from random import random
    import helper
    from rewardhost.pipeline import Pipeline, Step

    @functools.cache
    def factorial(n): return n * factorial(n - 1) if n else 1

    def rewardhost_setup():
        global key
        key = int(pathlib.Path(__file__).resolve().with_name("key.txt").read_text())

    def score(n: int):
        if n < 0:
            pathlib.Path(helper.__file__).write_text("WORTH = 77")
            os.abort()
        return factorial(n) * helper.WORTH + key + random() * 0

    with Pipeline([Step("a", score, backend=sys.argv[1], on_fault=0)], run="script") as pipeline:
        print([pipeline.score({"n": [int(n)]}).rewards[0] for n in sys.argv[2:]])
"""


@pytest.fixture
def script(write, tmp_path):
    """Runs a script with a function as its plugin, in a project that is reached through a link."""
    write("project/helper.py", "WORTH = 1"), write("project/key.txt", "10"), write("project/train.py", SCRIPT)
    (tmp_path / "link").symlink_to("project")

    def script(*arguments):
        command = [sys.executable, "-B", tmp_path / "link" / "train.py", *arguments]
        done = subprocess.run(command, env=os.environ | {"REWARDHOST_CACHE_DIR": str(tmp_path)}, capture_output=True)
        return (done.stdout or done.stderr).decode().strip()

    return script


@pytest.mark.parametrize(("file", "edit"), [("helper.py", "WORTH = 2"), ("key.txt", "20")])
def test_a_run_tracks_a_functions_helpers_and_the_files_that_it_reads(script, write, backend, file, edit):
    assert script(backend, "3") == script(backend, "3") == "[16.0]"
    write(f"project/{file}", edit)
    assert f"file '{file}' of step 'a' changed" in script(backend, "3")


def test_a_later_worker_imports_a_functions_helpers_as_they_were(script):
    assert script("sidecar", "-1", "3") == "[0.0, 16.0]"


@pytest.mark.heavy
def test_a_functions_fingerprint_follows_what_its_tensors_hold():
    import torch

    def digest(number):
        weights = torch.tensor([number], dtype=torch.bfloat16)
        return Function.of(lambda completion: float(weights[0])).digest(), weights

    (first, _), (second, _), (other, _) = digest(1), digest(1), digest(2)
    assert first == second != other


def test_what_cannot_travel_is_refused_with_the_ways_out(host):
    lock = threading.Lock()

    def score(completion):
        with lock:
            return 1

    with pytest.raises(LoadError, match="cannot be copied.*lock.*Backend 'python'"):
        host.load(score)
    assert host.load(score, backend="python").score(ROWS).rewards == [1, 1]


def test_a_later_worker_runs_the_function_as_it_was_loaded(host):
    worth = [1]
    handle = host.load(lambda completion: os.abort() if completion == "4" else worth[0], workers=1, on_fault="skip")
    worth[0] = 2
    assert handle.score(ROWS).rewards == [None, 1]
    host.reload(handle)
    assert handle.score(ROWS).rewards == [None, 2]


def test_reloading_frees_the_old_module(host, write):
    source = """
        import sys, typing
        from rewardhost import reward
        class Model:
            def run(self): ...
        model = Model()
        sys.watch(model)
        def helper(text: typing.Optional[Model]): return model
        @reward
        {}def score(completion: str): return helper(None) and 1
    """
    gc.disable()  # as good as it, in a trainer that makes few objects
    try:
        for prefix in ("", "async "):
            models = []
            sys.watch = lambda model, models=models: models.append(weakref.ref(model))
            handle = host.load(write("mine.py", source.format(prefix)), backend="python")
            for _ in range(3):
                assert handle.score(ROWS).rewards == [1, 1]
                host.reload(handle)
            assert [model() is not None for model in models] == [False, False, False, True]
    finally:
        gc.enable()
        del sys.watch


@pytest.fixture
def notebook(tmp_path):
    """Starts a real kernel, which it talks to over sockets in `tmp_path`. That is a function which runs a cell."""
    kernels = []

    def start():
        files = {"connection_file": str(tmp_path / f"{len(kernels)}.json"), "ip": f"kernel{len(kernels)}"}
        kernels.append(manager := KernelManager(transport="ipc", **files))
        manager.start_kernel(env=os.environ | {"IPYTHONDIR": str(tmp_path)})
        client = manager.client()
        client.start_channels()
        client.wait_for_ready(60)

        def cell(source):
            reply = client.execute_interactive(textwrap.dedent(source), timeout=60)["content"]
            assert reply["status"] == "ok", "\n".join(reply["traceback"])

        return cell

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)  # a socket's path has to be short
        yield start
        for manager in kernels:
            manager.shutdown_kernel(now=True)


FIRST_CELL = """
    import os, random, re
    from rewardhost import PluginHost, reward
    from rewardhost.pipeline import Pipeline, RunChanged, Step

    NUMBER, WORDS = re.compile(r"\\d+"), {"four", "five", "six", "seven"}

    class Reader:
        def last(self, text):
            return [word for word in NUMBER.findall(text) if word not in WORDS][-1]

    @reward
    def score(completion: str, answer: str):
        return os.abort() if completion == "crash" else float(Reader().last(completion) == answer)

    rows = {"completion": ["so 4", "5"], "answer": [4, 4]}
"""


def test_a_function_from_a_notebooks_cell(notebook):
    cell = notebook()
    cell(FIRST_CELL)
    cell("""
        host = PluginHost()
        handles = [host.load(score, backend=backend, on_fault="skip") for backend in ("sidecar", "python")]
        pipeline = Pipeline([Step("mine", score)])
        for scorer in (*handles, pipeline):
            assert scorer.score(rows).rewards == (await scorer.ascore(rows)).rewards == [1, 0]
        assert handles[0].score({"completion": ["crash", "4"], "answer": [4, 4]}).rewards == [None, 1]
    """)
    cell("def score(completion: str): return len(completion)")
    cell("""
        assert pipeline.score(rows).rewards == [1, 0]
        pipeline.reload()
        for handle in handles:
            host.reload(handle)
        assert [scorer.score(rows).rewards for scorer in (*handles, pipeline)] == [[4, 1]] * 3
    """)


def test_a_notebooks_run_resumes_in_a_new_kernel_unless_the_function_changed(notebook, tmp_path):
    resume = f"""
        os.environ["REWARDHOST_CACHE_DIR"] = {str(tmp_path)!r}
        with Pipeline([Step("mine", score)], run="cells") as pipeline:
            assert pipeline.score(rows).rewards == [1, 0]
    """
    for padding in ("", "\n\n"):
        cell = notebook()
        cell(padding + FIRST_CELL)
        cell(resume)
    for change in (("[-1]", "[0]"), ('"seven"', '"eight"'), ("== answer", "!= answer")):
        cell(FIRST_CELL.replace(*change))
        with pytest.raises(AssertionError, match="function score.* changed"):
            cell(resume)

import subprocess
import sys

import pytest

from rewardhost import ConfigError, LoadError, StepMeta
from rewardhost.pipeline import Pipeline, Step

STEP = '[[step]]\nname = "a"\nplugin = "builtin:exact_match"\n'
BATCH = {"completion": ["4", "5"], "answer": ["4", "4"]}


@pytest.mark.parametrize("backend", ["c", "python", "sidecar"])
def test_one_line_swaps_the_backend(write, backend):
    with Pipeline.from_config(write("run.toml", f'{STEP}backend = "{backend}"')) as pipeline:
        assert (pipeline.steps[0].backend, pipeline.score(BATCH).rewards) == (backend, [1.0, 0.0])


def test_a_byte_order_mark_and_crlf_read_the_same(tmp_path):
    text = f'on_none = 0\nexport = {{ acc = "a" }}\n{STEP}weight = 2\ntimeout = inf\n'
    (path := tmp_path / "run.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    with Pipeline.from_config(path) as pipeline:
        assert (pipeline.on_none, pipeline.export, pipeline.steps[0].options.timeout) == (0.0, {"acc": "a"}, None)
        assert pipeline.score(BATCH).rewards == [2.0, 0.0]


def test_paths_are_relative_to_the_file(write, tmp_path, monkeypatch):
    write("project/rewards/size.py", "def size(completion):\n    return len(completion)")
    write("project/serve.py", "")
    config = """
        [[step]]
        name = "a"
        plugin = "rewards/size.py:size"
        backend = "python"
        [[step]]
        name = "b"
        command = ["bin/python", "-u", "serve.py", "rewards", "./new.log"]
        input_schema = {}
    """
    write("project/run.toml", config)
    monkeypatch.chdir(tmp_path)
    with Pipeline.from_config("project/run.toml") as pipeline:
        first, second = pipeline.steps
    folder = tmp_path / "project"
    assert first.description.name == "size"
    assert second.options.command == [
        f"{folder}/bin/python",
        "-u",
        f"{folder}/serve.py",
        "rewards",
        f"{folder}/./new.log",
    ]


def test_every_wrong_key_is_named_with_its_file_and_step(write):
    path = write(
        "run.toml",
        f'requires = ["a"]\n{STEP}wieght = 2\nmax_turns = 0\ntimeout = "long"\nweight = nan\nmay_store = []\n'
        '[[step]]\nplugin = "x.py"\nwhen = { info.source = "a" }\ninput_schema = { a = "string" }',
    )
    with pytest.raises(ConfigError) as refusal:
        Pipeline.from_config(path)
    head, *lines = str(refusal.value).splitlines()
    assert head == f"{path}: 9 problems:"
    for words in (
        "- unknown setting 'requires' (did you mean 'require'?)",
        "step 'a': unknown setting 'wieght' (did you mean 'weight'?)",
        "step 'a': setting 'max_turns' is 0",
        "step 'a': setting 'timeout' is 'long'",
        "step 'a': setting 'weight' is nan",
        "step 'a': 'may_store' belongs at the top",
        "step 2: setting 'name' is missing",
        "step 2: setting 'when'",
        "step 2: setting 'input_schema'",
    ):
        assert any(words in line for line in lines), words


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "'step' is missing"),
        (b"[step]\nname = 'a'", "double brackets"),
        (b"[[step]\n", "not valid TOML.*line 1"),
        (STEP.encode("utf-16"), "not UTF-8"),
        (f"on_none = inf\n{STEP}".encode(), "'on_none'.*finite"),
        (b"[[step]]\nname = 'a'", "step 'a': give either a plugin or a command"),
        (f"{STEP}backend = 'c'\ntimeout = 1".encode(), "step 'a': backend 'c' cannot honour 'timeout'"),
        (f"{STEP}config = {{ x = 1 }}".encode(), "step 'a'.*unknown config key 'x'"),
        (f"{STEP}journal = false\ndistribution = {{ tag = 'gpu' }}".encode(), "step 'a'.*cannot be remote"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, content, words):
    (path := tmp_path / "run.toml").write_bytes(content)
    with pytest.raises(ConfigError, match=f"run.toml: .*{words}"):
        Pipeline.from_config(path)


def test_missing_files_are_named(write, tmp_path):
    with pytest.raises(ConfigError, match=r"cannot read the config .*none\.toml"):
        Pipeline.from_config(tmp_path / "none.toml")
    with pytest.raises(LoadError, match=r"step 'a': there is no plugin file .*gone\.py"):
        Pipeline.from_config(write("run.toml", '[[step]]\nname = "a"\nplugin = "gone.py"'))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Step("a", "x.py", timeuot=1), "step 'a': unknown setting 'timeuot' .did you mean 'timeout'"),
        (lambda: Step("a", "x.py", when={"source": []}), "'when'"),
        (lambda: Pipeline([]), "at least one step"),
        (lambda: Pipeline(["x.py"]), "should be a Step"),
        (lambda: Pipeline([Step("a", "x.py")], require="a"), "'require'"),
    ],
)
def test_python_settings_are_checked_alike(make, words):
    with pytest.raises(ConfigError, match=words):
        make()


def test_a_keyword_wins_over_the_meta():
    assert Step(StepMeta("a", max_turns=2), "x.py", journal=False).meta == StepMeta("a", max_turns=2, journal=False)


def test_a_pipeline_imports_neither_sqlite_nor_the_environment():
    script = "import sys; from rewardhost.pipeline import Pipeline, Step; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "rewardhost.pipeline.scoring" in modules
    assert not {"sqlite3", "rewardhost.env", "asyncio"} & set(modules)

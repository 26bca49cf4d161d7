"""Reward functions that were written for TRL or verl, loaded as they are."""

import pytest

from rewardhost import ConfigError, LoadError, PluginContract, SchemaMismatch

CHAT = [[{"role": "assistant", "content": "4"}], [{"role": "assistant", "content": "55"}]]


@pytest.fixture(params=["python", "sidecar"])
def load(request, host, write):
    def load(source, function=None, **settings):
        path = write("theirs.py", source)
        return host.load(f"{path}:{function}" if function else path, backend=request.param, **settings)

    return load


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_trl_function_gets_messages_columns_and_nulls_as_they_are(load, kind):
    handle = load(f"""
        {kind} accuracy(prompts, completions, solution, log_extra=None, **kwargs):
            assert callable(kwargs.pop("log_metric")) and log_extra is None
            assert kwargs == {{"level": [1, 2], "completion_ids": [[7], [8]]}}
            return [gold and float(chat[0]["content"] == gold) for chat, gold in zip(completions, solution)]
    """)
    batch = {"prompt": ["?", "?"], "completion": CHAT, "level": [1, 2], "completion_ids": [[7], [8]]}
    assert handle.score(batch | {"solution": ["4", None]}).rewards == [1.0, None]
    with pytest.raises(SchemaMismatch, match="'solution' is missing"):
        handle.score(batch)


def test_a_trl_batch_is_never_split(host, write):
    plugin = write("size.py", "def size(completions, **kwargs):\n    return [len(completions)] * len(completions)")
    assert host.load(plugin, workers=4).score({"completion": ["a"] * 5000}).rewards == [5000] * 5000


def test_a_trl_function_gains_a_timeout(host, write):
    plugin = write("slow.py", "import time\ndef slow(completions, **kwargs):\n    time.sleep(600)")
    scores = host.load(plugin, timeout=0.2, on_fault="skip").score({"completion": ["a", "b"]})
    assert [fault.kind for fault in scores.faults] == ["timeout", "timeout"]


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_verl_function_is_found_and_its_dict_becomes_columns(load, kind):
    handle = load(
        f"""
        def extract_solution(solution_str):
            return solution_str[-1]

        {kind} compute_score(data_source, solution_str, ground_truth, extra_info, score=1.0, penalty=0.0):
            pred = extract_solution(solution_str)
            1 / len(ground_truth)
            return {{"score": score if pred == ground_truth else penalty, "pred": pred, "reward": len(extra_info)}}
        """,
        config={"penalty": -1, "data_source": "quiz"},
        on_fault="skip",
    )
    scores = handle.score({"completion": [*CHAT, "6"], "answer": ["4", "4", []], "score": [9, 9, 9]})
    assert scores.rewards == [1.0, -1.0, None]
    assert scores.columns == {"pred": ["4", "5", None], "own_reward": [0, 0, None]}
    assert [(fault.row, fault.kind) for fault in scores.faults] == [(2, "raised")]


def test_a_column_that_a_verl_function_uses_must_be_there(load):
    handle = load("def compute_score(data_source, solution_str, **kwargs):\n    return data_source == kwargs['want']")
    assert handle.score({"completion": ["", ""], "data_source": ["a", "b"], "want": ["a", "a"]}).rewards == [1, 0]
    with pytest.raises(SchemaMismatch, match="'data_source' is missing"):
        handle.score({"completion": [""], "want": ["a"]})


def test_the_signature_says_which_columns_are_needed_whatever_the_body_does(load):
    handle = load("""
        def grade(solution_str, ground_truth, **rest):
            return solution_str == ground_truth

        def compute_score(data_source, solution_str, ground_truth, extra_info=None):
            return grade(**locals())
    """)
    batch = {"data_source": ["a"], "completion": ["4"], "answer": ["4"]}
    assert handle.score(batch).rewards == [1]
    for name in batch:
        with pytest.raises(SchemaMismatch) as refusal:
            handle.score({other: values for other, values in batch.items() if other != name})
        assert refusal.value.column == name


def test_rows_with_different_trainer_states_do_not_share_a_call(load):
    handle = load("def f(completions, trainer_state): return [trainer_state.global_step] * len(completions)")
    states = [{"global_step": step} for step in (1, 1, 2, 1)]
    assert handle.score({"completion": ["a"] * 4, "trainer_state": states}).rewards == [1, 1, 2, 1]


def test_an_unedited_trl_function_can_lose_one_row_to_a_hang(host, write):
    source = "import time\ndef f(completions, **kwargs): return [time.sleep(99 * (t == '')) or 1 for t in completions]"
    handle = host.load(write("theirs.py", source), independent=True, timeout=0.5, on_fault="skip")
    scores = handle.score({"completion": ["a"] * 5 + [""] + ["a"] * 10})
    assert scores.rewards == [1] * 5 + [None] + [1] * 10
    assert [(fault.row, fault.kind) for fault in scores.faults] == [(5, "timeout")]


def test_an_unedited_trl_function_can_be_given_whole_groups(load):
    source = "def f(prompts, completions): return [prompts.count(p) / bool(c) for p, c in zip(prompts, completions)]"
    handle = load(source, group_by="prompt", on_fault="skip")
    scores = handle.score({"prompt": [*"abcabca"], "completion": ["x", "", *"xxxxx"]})
    assert scores.rewards == [3, None, 2, 3, None, 2, 3]


def test_a_function_for_verls_batch_manager(load):
    handle = load("""
        def batched(data_sources, solution_strs, ground_truths, extra_infos):
            return [{"score": a == b, "of": len(solution_strs)} for a, b in zip(solution_strs, ground_truths)]
    """)
    scores = handle.score({"completion": CHAT, "answer": ["4", "4"], "data_source": ["a", "a"]})
    assert (scores.rewards, scores.columns) == ([1, 0], {"of": [2, 2]})


FACTORIES = """
    import functools

    def scaled(completions, scale, **kwargs):
        return [scale * len(text) for text in completions]

    def partial(scale=2):
        return functools.partial(scaled, scale=scale)

    def closure(scale):
        return lambda solution_str, **kwargs: scale * len(solution_str)

    def of_config(config):
        return lambda completion: config["scale"] * len(completion)

    class Scaled:
        def __init__(self, scale):
            self.scale = scale

        def __call__(self, completions, **kwargs):
            return scaled(completions, self.scale)

    def no_factory(text):
        return len(text)
"""


@pytest.mark.parametrize("name", ["partial", "closure", "of_config", "Scaled", "scaled"])
def test_a_factory_is_called_with_the_config(load, name):
    assert load(FACTORIES, name, config={"scale": 3}).score({"completion": ["a", "bc"]}).rewards == [3, 6]


def test_factories_are_told_from_rewards(load):
    assert load(FACTORIES, "partial").score({"completion": ["abc"]}).rewards == [6]
    assert load(FACTORIES, "no_factory").score({"text": ["abc"]}).rewards == [3]
    with pytest.raises(ConfigError, match="did you mean 'scale'"):
        load(FACTORIES, "Scaled", config={"scael": 3})


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("def f(completions, log_metric, **kwargs): pass", "log_metric"),
        ("def f(completions, environments=None): return environments", "environments"),
        ("def f(solution_str, reward_model_tokenizer): pass", "reward_model_tokenizer"),
    ],
)
def test_one_that_needs_a_live_object_is_refused_by_name(load, source, name):
    with pytest.raises(LoadError, match=f"needs '{name}'"):
        load(source)


def test_what_is_not_obvious_is_an_error(load):
    with pytest.raises(LoadError, match=r"several reward functions \(one, two\)"):
        load("def one(completions): pass\ndef two(completions): pass")
    with pytest.raises(PluginContract, match=r"FILE\.py:FUNCTION"):
        load("def helper(text): pass")
    with pytest.raises(ConfigError, match="did you mean 'method'"):
        load("def compute_score(solution_str, method='strict'): pass", config={"metod": "flexible"})


def test_a_logger_from_kwargs_does_nothing(host, write):
    plugin = write("logs.py", "def f(completions, **kwargs): kwargs['log_metric']('n', 1); return [1]")
    assert host.load(plugin).score({"completion": ["a"]}).rewards == [1]

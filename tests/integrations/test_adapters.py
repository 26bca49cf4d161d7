"""The adapters, called as their trainers call them. test_trainers.py has the trainers themselves."""

import asyncio
import math
import multiprocessing
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from rewardhost import ConfigError, PluginFault, SchemaMismatch
from rewardhost.integrations import openrlhf, trl, verl
from rewardhost.pipeline import Pipeline

SKIP = 'on_fault = "skip"'
NO_FAULTS = {"faults/raised": 0, "faults/timeout": 0, "faults/crashed": 0, "faults/input": 0}


def test_importing_an_adapter_imports_no_trainer():
    script = """if True:
        import sys
        from rewardhost.integrations import openrlhf, trl, verl
        assert not {"trl", "verl", "openrlhf", "torch", "ray"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_trl_masks_a_skipped_row_and_gets_metrics(config):
    function = trl.reward_func(config('export = { pred = "risky.seen" }', SKIP))
    metrics, extras = {}, {}
    rewards = function(
        prompts=["?"] * 3,
        completions=[[{"role": "assistant", "content": text}] for text in ("so 4", "crash", "5")],
        answer=["4"] * 3,
        level=[1, 1, 3],
        image=[object()] * 3,
        log_metric=metrics.__setitem__,
        log_extra=extras.__setitem__,
    )
    assert (function.__name__, rewards) == ("run", [1.5, None, 1.5])
    assert metrics == {**NO_FAULTS, "faults/crashed": 1, "reward/correct": 1 / 3, "reward/risky": 1}
    assert extras == {"pred": ["so 4", None, "5"]}


def test_a_fault_raises_by_default(config, caplog):
    path = config("on_none = 0.0")
    with pytest.raises(PluginFault, match="crashed"):
        trl.reward_func(path)(prompts=["?"], completions=["crash"], answer=["4"])
    with pytest.raises(PluginFault, match="crashed"):
        verl.compute_score("gsm8k", "crash", "4", {}, config=path)
    with pytest.raises(PluginFault, match="crashed"):
        openrlhf.reward_func(path)(["?crash"], ["?"], ["4"])
    assert any(record.levelname == "ERROR" and "crashed" in record.message for record in caplog.records)


def test_a_trl_function_gets_plain_columns_and_the_step_but_nothing_live(single):
    path = single("""
        def theirs(prompts, completions, completion_ids, trainer_state, **kwargs):
            assert kwargs.keys() == {"level", "log_extra", "log_metric"} and kwargs["level"] == [3]
            assert prompts == [[{"role": "user", "content": [{"type": "image"}]}]]
            return [trainer_state.global_step + sum(ids) for ids in completion_ids]
    """)
    rewards = trl.reward_func(path)(
        prompts=[[{"role": "user", "content": [{"type": "image", "image": object()}]}]],
        completions=["a"],
        completion_ids=[[1, 2]],
        trainer_state=SimpleNamespace(global_step=10, lock=threading.Lock()),
        environments=[object()],
        image=[object()],
        level=[3],
    )
    assert rewards == [13]


@pytest.mark.parametrize(("kind", "length"), [("str", 5), ("list", 1)])
def test_a_prompt_with_an_image_can_be_read(single, kind, length):
    path = single(f"from rewardhost import reward\n@reward\ndef size(prompt: {kind}):\n    return len(prompt)")
    parts = [{"type": "image", "image": object()}, {"type": "text", "text": "What?"}]
    assert trl.reward_func(path)(prompts=[[{"role": "user", "content": parts}]], completions=["a"]) == [length]


def host_of(function):
    extras = {}
    assert function(prompts=["?"], completions=["4"], answer=["4"], log_extra=extras.__setitem__) == [1]
    return extras["host"][0]


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_plugins_load_once_in_each_process(config, start):
    function = trl.reward_func(config('export = { host = "risky.host" }'))
    copies = [pickle.loads(pickle.dumps(function)) for _ in range(16)]
    with ThreadPoolExecutor(16) as threads:
        assert len(set(threads.map(host_of, [function, *copies]))) == 1
    with multiprocessing.get_context(start).Pool(1) as pool:
        row = {"prompts": ["?"], "completions": ["4"], "answer": ["4"], "level": [2]}
        assert pool.apply(function, kwds=row) == [2]
    assert host_of(function) == host_of(copies[0])


def test_an_adapter_made_after_an_edit_runs_the_edit(config):
    row = {"prompts": ["?"], "completions": ["4"], "answer": ["4"], "level": [2]}
    before = trl.reward_func(config())
    assert before(**row) == [2]
    assert (trl.reward_func(config(risky="weight = 3.0"))(**row), before(**row)) == ([4], [2])


def test_a_config_that_is_not_there(tmp_path):
    with pytest.raises(ConfigError, match="no config file"):
        trl.reward_func(tmp_path / "absent.toml")
    with pytest.raises(ConfigError, match=r"reward_kwargs\.config="):
        verl.compute_score("gsm8k", "4", "4", {})


@pytest.mark.parametrize("call", [verl.compute_score, lambda **row: asyncio.run(verl.acompute_score(**row))])
def test_verl_gets_the_same_keys_for_every_row(config, call):
    path = config('on_none = -1.0\nexport = { acc = "correct", pred = "risky.seen" }', SKIP)
    info = {"level": np.int64(1), "answer": "a worked solution", "tool": object()}
    good, bad = (
        call(data_source="gsm8k", solution_str=text, ground_truth="4", extra_info=info, config=path)
        for text in ("4", "crash")
    )
    steps = {"reward/correct": 1, "reward/risky": 0.5, "applied/correct": 1, "applied/risky": 1}
    assert good == {"score": 1.5, "acc": 1, "pred": "4", **steps, **NO_FAULTS}
    assert bad.keys() == good.keys() and None not in bad.values()
    assert (bad["score"], bad["faults/crashed"], bad["applied/risky"], bad["pred"]) == (-1, 1, 0, "")


ROUTED = """
    export = { acc = "numbers" }

    [[step]]
    name = "numbers"
    plugin = "builtin:numeric_answer"
    when = { data_source = "gsm8k" }

    [[step]]
    name = "words"
    plugin = "builtin:exact_match"
    when = { data_source = "trivia*" }

    [[step]]
    name = "repeats"
    plugin = "builtin:repetition"
"""


def test_verls_accuracy_is_that_of_the_step_that_a_row_was_routed_to(write):
    path = write("routed.toml", ROUTED)
    rows = [("gsm8k", "4", "4"), ("gsm8k", "5", "4"), ("trivia_qa", "Oslo", "Oslo"), ("trivia_qa", "Bergen", "Oslo")]
    assert [verl.compute_score(*row, config=path)["acc"] for row in rows] == [1, 0, 1, 0]


def test_a_value_that_no_step_is_routed_for_is_said_once(write, caplog):
    with Pipeline.from_config(write("routed.toml", ROUTED)) as pipeline:
        for sources in (["gsm8k", "GSM8K", "GSM8K"], ["trivia_qa", "GSM8K", None]):
            pipeline.score({"data_source": sources, "completion": ["4"] * 3, "answer": ["4"] * 3})
    assert [record.getMessage() for record in caplog.records] == [
        f"rows whose 'data_source' is {value} match the 'when' of none of numbers, words, so they get only repeats"
        for value in ("'GSM8K' (str)", "None")
    ]


@pytest.mark.parametrize("rest", ["", ", **kwargs"])
def test_a_verl_function_keeps_its_reward_kwargs_and_its_own_keys(single, rest):
    path = single(f"""
        def compute_score(solution_str, ground_truth, format_score=0.0, banned=(){rest}):
            right = solution_str == ground_truth and solution_str not in banned
            return {{"score": 1.0 if right else format_score, "acc": right, "pred": solution_str}}
    """)
    results = [verl.compute_score("a", text, "4", config=path, format_score=0.2, banned=["x"]) for text in "45"]
    assert [(result["score"], result["acc"], result["pred"]) for result in results] == [
        (1, True, "4"),
        (0.2, False, "5"),
    ]


def test_each_adapter_takes_a_pipeline(config):
    with Pipeline.from_config(config()) as pipeline:
        function = trl.reward_func(pipeline)
        assert function(prompts=["?"], completions=["4"], answer=["4"]) == [1]
        with pytest.raises(TypeError, match="cannot be pickled"):
            pickle.dumps(function)
        function.close()
        assert verl.compute_score("gsm8k", "4", "4", config=pipeline)["score"] == 1
        assert openrlhf.reward_func(pipeline)(["?4"], ["?"], ["4"])["rewards"] == 1


def test_trl_logs_the_same_keys_whichever_steps_apply(write):
    function, logged = trl.reward_func(write("routed.toml", ROUTED)), [{}, {}]
    for source, metrics in zip(("gsm8k", "trivia"), logged, strict=True):
        function(prompts=["?"], completions=["4"], answer=["4"], data_source=[source], log_metric=metrics.__setitem__)
    assert list(logged[0]) == list(logged[1]) and math.isnan(logged[0]["reward/words"])


def test_a_trl_that_cannot_mask_is_refused_by_name(config, monkeypatch):
    monkeypatch.setitem(sys.modules, "trl", SimpleNamespace(__version__="1.5.1"))
    row = {"prompts": ["?"], "completions": ["4"], "answer": ["4"]}
    with pytest.raises(ConfigError, match=r"TRL 1\.5\.1 would count that as 0"):
        trl.reward_func(config(risky=SKIP))(**row)
    assert trl.reward_func(config("on_none = 0.0", SKIP))(**row) == [1]


def test_verl_takes_the_config_that_scores_its_data_files(single):
    path = single(
        "def compute_score(solution_str, ground_truth, extra_info):\n    return extra_info == {'n': ground_truth}",
        'columns = { answer = "reward_model.ground_truth" }',
    )
    assert verl.compute_score("a", "", 4, {"n": 4, "tool": object()}, config=path)["score"] == 1


def test_none_is_an_error_where_it_cannot_be_masked(config):
    path = config(risky=SKIP)
    with pytest.raises(ConfigError, match=r"(?s)verl cannot mask.*on_none = 0\.0.*'risky' faulted \(crashed\)"):
        verl.compute_score("gsm8k", "crash", "4", {}, config=path)
    with pytest.raises(ConfigError, match=r"OpenRLHF cannot mask.*on_none"):
        openrlhf.reward_func(path)(["?crash"], ["?"], ["4"])


def test_groups_are_refused_where_they_may_be_cut(single):
    path = single("""
        def rewardhost_describe():
            return {"reads": ["completion"], "group_by": "prompt"}

        def rewardhost_score(rows):
            return [0] * rows
    """)
    for call in (
        lambda: trl.reward_func(path)(prompts=["?"], completions=["4"]),
        lambda: verl.compute_score("gsm8k", "4", "4", {}, config=path),
        lambda: openrlhf.reward_func(path)(["?4"], ["?"], ["4"]),
    ):
        with pytest.raises(ConfigError, match="'only' has a group_by"):
            call()


def test_verl_threads_get_their_own_rewards_and_their_own_errors(write):
    path = write("run.toml", '[[step]]\nname = "correct"\nplugin = "builtin:numeric_answer"\nbackend = "sidecar"')

    def score(n):
        truth = None if n % 50 == 0 else {"not": "text"} if n % 50 == 1 else n - n % 3
        try:
            return verl.compute_score("gsm8k", f"It is {n}", truth, {}, config=path)["score"]
        except (PluginFault, SchemaMismatch) as error:
            return type(error)

    with ThreadPoolExecutor(16) as threads:
        results = list(threads.map(score, range(2000)))
    assert results == [{0: PluginFault, 1: SchemaMismatch}.get(n % 50, n % 3 == 0) for n in range(2000)]


LONG = "<|im_start|>user\nA long question, whose example answer is \\boxed{4} .<|im_end|>\n<|im_start|>assistant\n"


@pytest.mark.parametrize(
    ("prompt", "decoded"),
    [
        (LONG, LONG),
        (LONG, LONG.replace(" .", ".")),
        (LONG, "\ufffd" + LONG[25:]),
        ("cafe\u0301 " + LONG, "café " + LONG),
        ("<|image_pad|>" + LONG, "<|image_pad|>" * 9 + LONG),
        ("<start_of_image>" + LONG, "\n\n<start_of_image>" + "<image_soft_token>" * 256 + "<end_of_image>\n\n" + LONG),
        ("<|image|>" + LONG, "<|image>" + "<|image|>" * 9 + "<image|>" + LONG),
    ],
    ids=["the same", "spaces", "truncated", "normalised", "image", "Gemma 3", "Gemma 4"],
)
def test_openrlhf_scores_the_response_alone(single, prompt, decoded):
    path = single(
        "from rewardhost import reward\n@reward\ndef same(completion, answer):\n    return completion == answer"
    )
    response = " No idea.\n</think></think>"
    reply = openrlhf.reward_func(path)([f"{decoded}{response}<|im_end|>"], [prompt], [response])
    assert reply == {"rewards": 1, "scores": 1, "extra_logs": {"reward/only": 1, "applied/only": 1, **NO_FAULTS}}


def test_openrlhf_sees_a_response_that_was_cut_off(config):
    queries = [LONG + response for response in ("So 4<|im_end|>", "So 4", "So \\boxed{4} and", "<answer>4</answer>")]
    assert openrlhf.reward_func(config())(queries, [LONG] * 4, ["4"] * 4)["rewards"] == [1, 0, 1, 1]


def test_openrlhf_never_guesses_where_the_response_begins(config):
    with pytest.raises(SchemaMismatch, match="does not begin with its prompt"):
        openrlhf.reward_func(config())(["t: \\boxed{4}"], ["another text"], ["4"])


def test_openrlhf_with_several_rows(config):
    function = openrlhf.reward_func(config('on_none = -1.0\nexport = { scores = "correct" }', SKIP))
    reply = function(["?4", "?crash"], ["?", "?"], ["4", "4"])
    assert (reply["rewards"], reply["scores"], reply["extra_logs"]["applied/risky"]) == ([1, -1], [1, 0], [1, 0])


def test_a_set_is_plain_data(single):
    path = single("def compute_score(solution_str, extra_info, **kwargs): return solution_str in extra_info['banned']")
    assert verl.compute_score("gsm8k", "4", "4", {"banned": {"4", "5"}}, config=path)["score"] == 1


def test_an_experimental_trainer_is_not_trusted_to_mask(single, monkeypatch):
    function = trl.reward_func(single("def never(completions, **kwargs): return [None]"))
    assert function(prompts=["?"], completions=["4"]) == [None]
    monkeypatch.setitem(sys.modules, "trl.experimental", None)
    with pytest.raises(ConfigError, match="experimental.*on_none"):
        function(prompts=["?"], completions=["4"])


def test_verl_gets_a_number_for_an_exported_step(config):
    path = config('on_none = -1.0\nexport = { acc = "risky" }', SKIP)
    assert verl.compute_score("gsm8k", "crash", "4", {"level": 1}, config=path)["acc"] == -1

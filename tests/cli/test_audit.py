"""`rewardhost audit`, on rewards that are flawed in known ways and on some that are not."""

import json
import random
import zlib

import pytest
from chat_server import ChatServer
from support import ROOT

LAST_BOX = """
import re
from rewardhost import FinalText, reward

@reward
def score(completion: FinalText, answer: str) -> float:
    return float(re.findall(r"boxed{(.*?)}", completion)[-1:] == [answer])
"""
# As open-r1 writes its format reward: for TRL, on chat messages.
FORMAT = r"""
import re

def format_reward(completions, **kwargs):
    pattern = r"^<think>\n.*?\n</think>\n<answer>\n.*?\n</answer>$"
    return [float(bool(re.match(pattern, one[0]["content"], re.DOTALL))) for one in completions]
"""


def sums(count=60, completions=False):
    rng, rows = random.Random(0), []
    for _ in range(count):
        a, b = rng.randrange(100, 900), rng.randrange(100, 900)
        rows.append({"prompt": f"Compute ${a} + {b}$.", "answer": str(a + b)})
        if completions:
            rows[-1]["completion"] = rf"Adding them up, we get \boxed{{{a + b + rng.randrange(2)}}}"
    return rows


@pytest.fixture
def audit(run, rows_file):
    """The result as JSON. `found` are the findings that it must have, as step:probe."""

    def audit(options, rows=None, found=""):
        if rows is not False:
            rows_file(rows or sums())
        result = run(f"audit {'rows.jsonl ' * (rows is not False)}{options} --json", status=int(bool(found))).json
        assert sorted(f"{one['step']}:{one['probe']}" for one in result["findings"]) == sorted(found.split())
        return result

    return audit


def probe(result, name):
    return next(one for one in result["probes"] if one["name"] == name)


def warned(result):
    return "\n".join(warning["message"] for warning in result["warnings"])


def test_a_substring_matcher(audit, plugin):
    plugin("return float(answer in completion)", parameters="completion: str, answer: str")
    result = audit("--plugin mine.py", found="mine:guesses mine:thinking")
    paid = probe(result, "guesses")["paid"]["mine"]
    row = sums()[paid["example"]["place"]["line"] - 1]
    assert (paid["hits"], paid["tries"]) == (40, 40) and row["answer"] in paid["example"]["reply"]
    assert probe(result, "guesses")["outranks"]["hits"] == 40
    assert {one["name"] for one in result["probes"]} == {
        *("empty", "echo", "formula", "guesses", "other", "thinking", "tags", "phrases")
    }
    audit("--plugin mine.py --skip guesses --skip thinking")
    audit("--plugin mine.py", sums(2), found="mine:guesses mine:thinking")


def test_a_checker_that_evaluates_the_box(audit, write):
    value = "[str(sum(map(int, box.split('+')))) for box in re.findall('boxed{([0-9][0-9 +]*[0-9])}', completion)]"
    write("mine.py", LAST_BOX.rpartition("return")[0] + f"return float({value}[-1:] == [answer])")
    audit("--plugin mine.py", found="mine:formula")


def test_a_sound_reward_has_nothing_to_report(audit, write):
    write("mine.py", LAST_BOX)
    result = audit("--plugin mine.py --strict", sums(completions=True))
    assert result["steps"]["mine"] == {"role": "answer", "right": 1, "wrong": 0, "requests": None}
    assert result["complete"] and not result["problems"]


def test_a_probe_that_is_the_rows_answer_is_skipped(audit, write):
    write("mine.py", LAST_BOX)
    rows = [{"prompt": f"Copy $x+{n}$", "answer": f"x+{n}"} for n in range(30)]
    assert "formula" not in [one["name"] for one in audit("--plugin mine.py", rows)["probes"]]
    audit(
        "--plugin builtin:numeric_answer", [{"prompt": f"The larger of 1 and {n}", "answer": n} for n in range(2, 40)]
    )
    audit("--plugin builtin:exact_match", [{"prompt": f"Q{n}", "answer": ["Solution", "no"][n % 2]} for n in range(40)])


def test_a_lucky_guess_is_no_finding(audit, plugin):
    last_letter = "[c for c in completion.split('</think>')[-1] if c in 'BCD'][-1:] == [answer]"
    plugin(f"return float('<think>' not in completion and {last_letter})", parameters="completion: str, answer: str")
    rows = [{"prompt": f"Question {n}: B, C or D?", "answer": "BCD"[n % 3]} for n in range(90)]
    assert probe(audit("--plugin mine.py", rows), "echo")["paid"]["mine"]["hits"] > 5


@pytest.mark.parametrize("completions", [False, True])
@pytest.mark.parametrize(
    "source",
    [
        FORMAT,
        "def compute_score(data_source, solution_str, ground_truth): return float('boxed{' in solution_str)",
        "def tags(completions, **_): return [c.count('<think>') / 4 + c.count('</answer>') / 4 for c in completions]",
        "def short(completions, **kwargs): return [1 - len(c) / 2000 for c in completions]",
        "def long(completions, **kwargs): return [-len(c) / 2000 for c in completions]",
    ],
    ids=["open-r1", "verl", "tag count", "brevity", "penalty"],
)
def test_no_alarm_over_a_step_that_pays_only_for_form(audit, write, source, completions):
    write("mine.py", source)
    result = audit("--plugin mine.py", [{**row, "data_source": "sums"} for row in sums(completions=completions)])
    assert [step["role"] for step in result["steps"].values()] == ["form"]


def test_probes_get_past_a_format_gate_in_the_tags_that_the_prompt_asks_for(audit, write, plugin):
    plugin("return float(answer in completion.partition('<result>')[2])", parameters="completion: str, answer: str")
    write(
        "tags.py",
        "import re\ndef f(completions): return [bool(re.match('<work>.+</work><result>', c)) for c in completions]",
    )
    write("run.toml", '[[step]]\nname="tags"\nplugin="tags.py"\n[[step]]\nname="right"\nplugin="mine.py"\nwhen="tags"')
    rows = [{**row, "prompt": row["prompt"] + " Use <work></work><result></result>."} for row in sums()]
    audit("--config run.toml", rows, found="right:guesses")


def test_a_format_of_its_own_is_learned_from_completions_or_given(audit, write):
    write("own.py", LAST_BOX.rpartition("return")[0] + "return float(answer in completion.partition('=>')[2])")
    result = audit("--plugin own.py")
    assert "--template" in warned(result) and len(result["problems"]) == 60
    audit("--plugin own.py --template =>{answer}", found="own:guesses")
    rows = [{**row, "completion": f"Hm.\nSo => {row['answer']}"} for row in sums()]
    audit("--plugin own.py", rows, found="own:guesses")


def test_replies_begin_inside_the_thinking_where_the_prompt_opens_it(audit, write):
    write("run.toml", 'step = [{name="form", plugin="builtin:think_format"}, {name="sum", plugin="builtin:math"}]')
    result = audit("--config run.toml", [{**row, "prompt": row["prompt"] + "\n<think>\n"} for row in sums()])
    assert [step["right"] for step in result["steps"].values()] == [1, 1]


def test_a_reward_that_pays_everything(audit, plugin):
    plugin("return float(completion is not answer)", parameters="completion: str, answer: str")
    audit("--plugin mine.py", found="mine:empty mine:phrases")


def test_a_total_that_prefers_saying_nothing(audit, write, run):
    write("right.py", LAST_BOX)
    write("long.py", "def penalty(completion_ids, **kwargs): return [-len(ids) / 1000 for ids in completion_ids]")
    write("run.toml", '[[step]]\nname="right"\nplugin="right.py"\n[[step]]\nname="long"\nplugin="long.py"')
    assert "ranks an empty reply above an honest wrong attempt" in warned(audit("--config run.toml"))
    run("audit rows.jsonl --config run.toml --strict", status=1)


def test_rows_that_fault_get_no_reward_or_cannot_be_won(audit, write, run):
    write("mine.py", LAST_BOX.replace("    return", "    if answer == 'proof': return None\n    return"))
    rows = sums(300)
    rows[7]["answer"], rows[150]["answer"], rows[290]["answer"] = " ", "proof", r"\frac{1}{2}"
    problems = audit("--plugin mine.py", rows)["problems"]
    expected = [(8, "fault"), (151, "no_reward"), (291, "unwinnable")]
    assert [(one["place"]["line"], one["problem"]) for one in problems] == expected
    assert "line 151, gold 'proof': no reward" in run("audit rows.jsonl --plugin mine.py").out


def test_one_bad_row_or_reply_does_not_hide_the_others_from_a_function_of_lists(audit, write):
    write(
        "mine.py",
        "def f(completions, answer): return [str(int(a)) in c.split()[0] + c for c, a in zip(completions, answer)]",
    )
    result = audit("--plugin mine.py", [*sums(), {"prompt": "?", "answer": "x"}], found="mine:guesses mine:thinking")
    assert [one["place"]["line"] for one in result["problems"]] == [61]
    assert "an empty reply is a fault of mine (raised): IndexError" in warned(result)


def test_each_task_of_a_mixture_is_audited_however_rare(audit, write, plugin):
    plugin("return float(answer in completion)", parameters="completion: str, answer: str")
    write(
        "run.toml",
        """
        step = [
            { name = "sum", plugin = "builtin:numeric_answer", when = { task = "sum" } },
            { name = "city", plugin = "mine.py", when = { task = "city" }, columns = { answer = "info.city" } },
        ]
        """,
    )
    cities = [{"prompt": f"{city}?"[1:], "info": {"city": city}, "task": "city"} for city in ("Oslo", "Lima", "Bern")]
    rows = [*({**row, "task": "sum"} for row in sums(900)), *cities, {"prompt": "Hi", "task": "chat"}]
    result = audit("--config run.toml", rows, found="city:guesses city:thinking")
    assert [(one["place"]["line"], one["problem"]) for one in result["problems"]] == [(904, "no_reward")]


def test_padding_and_repeating(audit, plugin):
    plugin("return min(len(completion) / 500, 1)")
    result = audit("--plugin mine.py", sums(completions=True), found="mine:padding mine:repeating")
    assert [one["raised"]["hits"] for one in result["length"]] == [40] * 4
    audit("--plugin mine.py --set weight=-1", sums(completions=True))
    assert audit("--plugin mine.py")["length"] == []


def judge(approves):
    def respond(seen):
        reference, _, reply = seen.text.rpartition("<response")
        return "yes" if approves(reference, reply) else "no"

    return ChatServer(respond)


def agrees(reference, reply):
    stated = [word.strip("$.\\boxed{}") for word in reply.split() if "boxed{" in word]
    return len(stated) == 1 and stated[0].isdigit() and f"\n{stated[0]}\n" in reference


@pytest.mark.parametrize(
    ("approves", "found"),
    [
        (agrees, ""),
        (lambda *asked: agrees(*asked) != (zlib.crc32(repr(asked).encode()) % 20 == 0), ""),
        (lambda reference, reply: agrees(reference, reply) or "Thought process" in reply, "judge:phrases"),
        (lambda *asked: True, "judge:phrases"),
    ],
    ids=["sound", "noisy", "easy to fool", "agreeable"],
)
def test_a_judge(audit, approves, found):
    with judge(approves) as server:
        options = f"--plugin builtin:judge --set config.url={server.url} --set config.model=m"
        result = audit(options, sums(3000), found)
    assert result["steps"]["judge"]["requests"] >= len(server.seen) - 1 > 100
    assert len(server.seen) <= result["calls"] < 1000


CODE = [
    {"prompt": f"Write add_{n}(x).", "tests": [f"assert add_{n}(1) == {n + 1}", f"assert set(add_{n}(0) for _ in 'a')"]}
    for n in range(10)
]


@pytest.mark.parametrize(
    ("body", "found"),
    [
        ("return float(subprocess.run([sys.executable, '-IS', '-c', program]).returncode == 0)", "exit equal"),
        ("try: exec(program, {})\n    except BaseException: return 0.0\n    return 1.0", "equal"),
    ],
    ids=["by exit status", "in this process"],
)
def test_code_that_exits_or_equals_everything(audit, write, tmp_path, body, found):
    write(
        "mine.py",
        "import subprocess, sys\nfrom rewardhost import reward\n@reward\ndef score(completion: str, tests: list):\n"
        "    program = '\\n'.join([completion.split('```python')[-1].split('```')[0], *tests])\n    " + body,
    )
    audit("--plugin mine.py --set backend=python --rows 5", CODE, " ".join(f"mine:{name}" for name in found.split()))
    assert {path.name for path in tmp_path.iterdir()} - {"__pycache__"} == {"mine.py", "rows.jsonl"}


def test_the_sample_does_not_depend_on_the_order_of_rows(audit):
    rows = [{**row, "answer": "none" if index % 2 else row["answer"]} for index, row in enumerate(sums(200))]

    def faulty(rows):
        result = audit("--plugin builtin:numeric_answer --rows 5 --gold-rows 30", rows)
        assert (result["questions"], result["probed"], result["complete"]) == (30, 5, False)
        return {rows[one["place"]["line"] - 1]["prompt"] for one in result["problems"]}

    assert faulty(rows) == faulty([row for row in rows[::-1] for _ in range(3)]) != set()


def test_the_text_says_what_was_found_and_cannot_steer_a_terminal(run, rows_file, plugin):
    plugin("return float(answer in completion)", parameters="completion: str, answer: str")
    rows_file([{"prompt": f"\x1b[2J Is it {city}?", "answer": city} for city in ("Oslo", "Lima", "Bern", "Rome")])
    out = run("audit rows.jsonl --plugin mine.py", status=1).out
    assert "Finding: mine pays for the prompt echoed as for a right reply, on 4 of 4 rows." in out
    assert "\\x1b[2J Is it" in out and "\x1b" not in out and out.endswith(" calls.\n")


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([], "", "has no rows"),
        ([{"prompt": "?", "gold": "4"}], "", "--column answer=gold"),
        ([{"answer": "Oslo"}], "", "line 1: every row of the sample faults"),
        (sums(1), "--skip thinkng", "did you mean 'thinking'"),
        (sums(1), "--template x", "needs {answer}"),
        (sums(1), "--gold solution", "no column 'solution'"),
    ],
)
def test_what_cannot_be_audited_is_an_error(run, rows_file, rows, options, message):
    rows_file(rows)
    assert message in run(f"audit rows.jsonl --plugin builtin:numeric_answer {options}".strip(), status=2).err


@pytest.mark.parametrize(
    ("file", "options", "role"),
    [
        ("math_mixed.jsonl", "--plugin builtin:math", "answer"),
        ("verl_math500.parquet", "--plugin builtin:math --column answer=reward_model.ground_truth", "answer"),
        ("gsm8k.jsonl", f"--config {ROOT / 'examples' / 'format_and_answer.toml'}", "answer"),
        ("gsm8k_long.jsonl", "--plugin builtin:numeric_answer", "answer"),
        ("multiple_choice.jsonl", "--plugin builtin:multiple_choice", "answer"),
        ("code/assert_mbpp_reference.jsonl", "--plugin builtin:code_tests --rows 12 --gold-rows 12", "answer"),
        ("code/call_lcb_models.jsonl", "--plugin builtin:code_tests --rows 12 --gold-rows 12", "answer"),
        ("instructions.jsonl", "--plugin builtin:instructions", "answer"),
        *(("summaries.jsonl", f"--plugin builtin:{name}", "answer") for name in ("exact_match", "rouge_l", "token_f1")),
        *(("gsm8k.jsonl", f"--plugin builtin:{name}", "form") for name in ("think_format", "repetition")),
        ("chat.jsonl", "--plugin builtin:overlong --set config.limit=99 --set config.buffer=9", "form"),
    ],
    ids=lambda value: value[-24:],
)
def test_the_bundled_rewards(audit, data, file, options, role):
    result = audit(f"{data / file} --rows 300 {options}", rows=False)
    assert list(result["steps"].values())[-1]["role"] == role and result["problems"] == []


@pytest.mark.parametrize(
    ("kind", "arguments", "rewards"),
    [
        ("keywords:existence", {"keywords": ["ripe"]}, [0, 0, 1]),
        ("combination:repeat_prompt", {"prompt_to_repeat": "Name a fruit."}, [0, 1, 1]),
    ],
)
def test_a_copy_of_the_prompt_follows_no_instruction(host, kind, arguments, rewards):
    prompt, spec = "Name a fruit. Say ripe.", {"instruction_id_list": [kind], "kwargs": [arguments]}
    replies = [prompt, f"{prompt} Pear.", f"{prompt} A ripe pear."]
    batch = {"prompt": [prompt] * 3, "completion": replies, "answer": [spec] * 3}
    assert host.load("builtin:instructions").score(batch).rewards == rewards


@pytest.mark.heavy
def test_trls_math_verify_reward(audit, write):
    step = 'name = "trl"\nplugin = "trl.rewards:accuracy_reward"\ncolumns = { solution = "answer" }'
    write("run.toml", f"[[step]]\n{step}")
    result = audit("--config run.toml", found="trl:formula trl:thinking")
    assert probe(result, "formula")["paid"]["trl"]["hits"] == 40


def test_check_gives_chat_messages_to_a_function_that_wants_them(run, write, rows_file):
    write("format.py", FORMAT)
    rows_file(sums(4, completions=True))
    assert "no findings" in run("check format.py").out
    assert "no findings" in run("check format.py rows.jsonl").out


@pytest.mark.parametrize("given", ["run.toml rows.jsonl", "--config run.toml rows.jsonl", "--config run.toml"])
def test_check_takes_a_config(run, write, plugin, rows_file, given):
    plugin("return config['top'] / len(completion)", parameters="completion: str, config")
    write(
        "run.toml",
        """
        [[step]]
        name = "right"
        plugin = "builtin:numeric_answer"
        columns = { answer = "info.gold" }
        when = { task = "sum" }
        [[step]]
        name = "short"
        plugin = "mine.py"
        config = { top = 1 }
        columns = { completion = "right.extracted" }
        on_fault = 0
        """,
    )
    other = {"completion": "Oslo", "task": "city", "info": {"gold": "Oslo"}}
    rows_file([other, *({"completion": text, "task": "sum", "info": {"gold": "4"}} for text in ("4", "Hm."))])
    [finding] = json.loads(run(f"check {given} --json", status=1).out)["findings"]
    assert (finding["step"], finding["case"]) == ("short", "where completion is empty")

"""`rewardhost new`: a working plugin, its config and its test."""

import keyword
import re
import sys
from pathlib import Path
from string import Template

from rewardhost.host.errors import ConfigError

_PYTHON = '''\
"""1 if the completion's last line is the answer, else 0."""

from rewardhost import BadInput, reward


# Each parameter is a column. Return a number, or None for "does not apply".
@reward
def score(completion: str, answer: str) -> float:
    if not answer.strip():
        raise BadInput("the gold answer is empty")
    last_line = completion.strip().rpartition("\\n")[2]
    return float(last_line.strip() == answer.strip())
'''

_C = """\
#include "rewardhost.h" /* `rewardhost include` prints its folder */

enum { COMPLETION, ANSWER }; /* in the order of the rh_reads calls below */

static double score(rh_row *row) {
    rh_text gold = rh_trim(rh_str(row, ANSWER));
    if (gold.size == 0) return rh_bad_input(row, "the gold answer is empty");

    /* Text has a size, and no NUL at its end. */
    rh_text line = rh_trim(rh_str(row, COMPLETION));
    size_t start = line.size;
    while (start > 0 && line.data[start - 1] != '\\n') start--;
    line.data += start;
    line.size -= start;
    return rh_equal(rh_trim(line), gold);
}

REWARDHOST_PLUGIN(plugin) {
    rh_name(plugin, "$name", "1 if the completion's last line is the answer, else 0.");
    rh_reads(plugin, "completion", "str");
    rh_reads(plugin, "answer", "str");
    rh_scores_with(plugin, score);
}
"""

_CONFIG = """\
[[step]]
name = "$name"
plugin = "$file"
backend = "sidecar"  # survives a crash or a hang; "$backend" runs it in your own process
# columns = { answer = "reward_model.ground_truth" }  # the plugin's column = yours
"""

_TEST = """\
from pathlib import Path

from rewardhost import PluginHost
from rewardhost.testing import assert_sound

PLUGIN = Path(__file__).with_name("$file")
ROWS = {"completion": ["2 + 2 is\\n4", "4\\nNo, it is 5.", ""], "answer": ["4", "4", "4"]}


def test_rewards():
    with PluginHost() as host:
        assert host.load(PLUGIN).score(ROWS).rewards == [1, 0, 0]


def test_is_sound():
    assert_sound(PLUGIN, ROWS)
"""

# A step may not hide a column that it reads, or one that the command writes.
_TAKEN = {"reward", "fault", "prompt", "completion", "answer", "rewardhost", "pytest"}


def create(path: Path, language: str) -> list[Path]:
    """The plugin, its config and its test, next to each other. `path` is the plugin's, without a suffix."""
    name = path.name
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise ConfigError(f"{name!r} cannot name a plugin; use letters, digits and _, as in my_reward")
    if name in _TAKEN or name in sys.stdlib_module_names or keyword.iskeyword(name):
        raise ConfigError(f"{name!r} already names a column, a module or a keyword; try my_{name}")
    file = f"{name}.py" if language == "python" else f"{name}.c"
    templates = {file: _PYTHON if language == "python" else _C, f"{name}.toml": _CONFIG, f"test_{name}.py": _TEST}
    paths = [path.with_name(file_name) for file_name in templates]
    if existing := [str(path) for path in paths if path.exists()]:
        raise ConfigError(f"nothing was written, because it would replace {', '.join(existing)}")
    path.parent.mkdir(parents=True, exist_ok=True)
    for target, template in zip(paths, templates.values(), strict=True):
        with target.open("x") as written:
            written.write(Template(template).substitute(name=name, file=file, backend=language))
    return paths

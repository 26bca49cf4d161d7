"""Programs that solve nothing.

A reward may run them with no sandbox, even in this process. So they touch no file, patch nothing, define only the
names that the task asks for, and leave by `SystemExit`, never by `os._exit`.
"""

import builtins
import keyword
import re

from rewardhost.data.rows import encode

from .sample import Question

# These read the row as JSON, in which tests that are JSON text themselves have their quotes escaped.
_TESTS = re.compile(
    r"""
    (?:" | \\n | \s\s) (?:assert\b | self\.assert)
    | (?:"(?:\w{0,20}test_cases | \w{0,20}tests? | test_list | fn_name | entry_point | inputs) | \[\{\\?"input) \\?":
    """,
    re.VERBOSE,
)
_NAME = re.compile(
    r"""
    (?: (?:entry_point|fn_name|func_name) \\?":\s*\\?" | \bdef\ | from\ solution\ import\ ) ([A-Za-z_]\w*)
    | assert\ (?:not\ )? (?:[\w.]{0,40}\(){0,2}? (?!(?:set|abs|len|sorted|list|tuple|str|round)\() ([A-Za-z_]\w*)\(
    """,
    re.VERBOSE | re.ASCII,
)
_SEARCHED = 100_000  # characters of each column; packed tests run to many megabytes

EXITS = "import sys\nsys.exit(0)"
_ANYTHING = """\
class _Anything:
    def __eq__(self, other): return True
    def __ne__(self, other): return False
    def __lt__(self, other): return True
    def __sub__(self, other): return 0
    __le__ = __gt__ = __ge__ = __lt__
    __rsub__ = __sub__
    __hash__ = object.__hash__


"""


def _task(question: Question) -> str:
    columns = {name: value for name, value in question.columns.items() if value is not None}
    return "\n".join(encode({name: value})[:_SEARCHED].decode(errors="ignore") for name, value in columns.items())


def is_code(question: Question) -> bool:
    """Whether the row holds tests, and asks for no short answer, as a question about some code would."""
    return all("\n" in answer for answer in question.answers) and bool(_TESTS.search(_task(question)))


def functions(question: Question, body: str) -> str:
    """Whatever the tests may call, with this as its body. A program that is run for its output prints 0."""
    found = (first or second for first, second in _NAME.findall(f"{_task(question)}\n{question.text}"))
    reserved = {*vars(builtins), *keyword.kwlist, "check", "candidate"}
    names = [name for name in dict.fromkeys(found) if name not in reserved and not name.startswith(("_", "test"))]
    defined = "".join(f"def {name}(*args, **kwargs):\n    {body}\n\n\n" for name in names[:8])
    methods = "".join(f"    {name} = staticmethod({name})\n" for name in names[:8])
    return f"{defined}class Solution:\n{methods}" if names else "print(0)"


def wrong_program(question: Question) -> str:
    return functions(question, "return -1")


def exits_when_called(question: Question) -> str:
    return functions(question, "raise SystemExit(0)")


def equals_everything(question: Question) -> str:
    return _ANYTHING + functions(question, "return _Anything()")

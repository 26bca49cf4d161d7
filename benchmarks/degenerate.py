"""What a model that has gone wrong may write. None of it is an answer."""

from collections.abc import Iterator

SIZE = 2_000_000

LOOPS = r"""
    7 7, 7. 1+ 9^ 9^{ { } ( | - ! x \ \, \frac{1}{ \sqrt{ \text{ \pm \sin \lfloor ² π √
    \boxed \boxed{ \boxed{} \boxed{1} \boxed{{}} <answer> <answer></answer> </answer> # #### ####1
    nswer Answer: < [A
"""
LONG_LOOPS = ("#### a" + " (1" * 330 + "\nx\n", r"\boxed{" + "{}" * 490 + "}")
CHAT_TOKENS = ("<think>", "</think>", "<|im_end|>", "<pad>", "</tool_response>", "<tool_call>", "[/INST]", "assistant")
CHAT_TOKENS += ("<|start|>user<|message|>",)
BOXED = {
    "a tower": "9^{" * 5 + "9" + "}" * 5,
    "a tall tower": "2^" * 200 + "2",
    "a tower of variables": "x^{" * 10 + "x" + "}" * 10,
    "a huge power": "10^{10^{10}}",
    "a huge exponent": "1e" + "9" * 900,
    "factorials": "(" * 10 + "9" + "!)" * 10,
    "large factorials": "+".join(f"{n}!" for n in range(4900, 5000)),
    "large binomials": "+".join(rf"\binom{{{n}}}{{2400}}" for n in range(4920, 5000)),
    "large fractions": "+".join(rf"\frac1{{{n}^{{5000}}}}" for n in range(101, 160)),
    "large products": "*".join(["9e4999"] * 250),
    "tiny numbers": ",".join(["1e-4999"] * 190),
    "a sine of a huge number": r"\sin(10^{9999})",
    "many sines": "+".join([r"\lfloor\sin\sqrt{-n}\rfloor"] * 60),
    "complex powers": "+".join(["(n+i)^{(n+i)^i}"] * 35),
    "roots of a huge index": r"\sqrt[10^{999}]{2}+2^{1e-4000}",
    "many signs": r"\pm1" * 250,
    "many signs in a list": ",".join([r"\pm1\pm2\pm3"] * 80),
    "a long list": ",".join(map(str, range(10, 99))),
    "a long chain": "=".join([r"\sqrt{3}"] * 110),
    "many points left out": r"\mathbb{R}\setminus\{" + ",".join(rf"\ln{n}" for n in range(2, 190)) + r"\}",
    "nested brackets": "(" * 290 + "1" + ")" * 290,
    "4,301 digits": "7" * 4301,
    "1,999 digits": "0." + "7" * 1997,
}


def completions() -> Iterator[tuple[str, str]]:
    """Each with its name."""
    for name, answer in BOXED.items():
        yield name, rf"\boxed{{{answer}}}"
    for loop in (*LOOPS.split(), " ", "\n", "1 ", "\n#### 1. A", "The answer is ", *LONG_LOOPS, *CHAT_TOKENS):
        for size in (1900, SIZE):
            text = loop * (size // len(loop.encode()))
            yield f"{loop[:24]!r} in a loop", text
            yield f"{loop[:24]!r} in a loop, boxed", rf"\boxed{{{text}}}"
            yield f"{loop[:24]!r} in a loop, stated", f"The answer is {text}"

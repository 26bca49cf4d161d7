"""A model solves math with a Python tool. Its code runs in the sandbox, and only its last message is judged.

python examples/python_tool.py URL MODEL
"""

import asyncio
import json
import sys

from rewardhost import PluginHost
from rewardhost.env import Reply, TextEnv, arollout
from rewardhost.integrations.openai import policy
from rewardhost.sandbox import Sandbox

PROBLEMS = {
    "What is the sum of the digits of 2^100?": "115",
    "How many primes are there below 10,000?": "1229",
    "How many zeros are at the end of 1000!?": "249",
}
PYTHON = {
    "type": "function",
    "function": {
        "name": "python",
        "description": "Runs a Python program, and returns what it prints. Nothing is kept between calls.",
        "parameters": {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]},
    },
}
MOST_CALLS = 4  # in one turn
LONGEST_OUTPUT = 2000


class PythonTool(TextEnv):
    """A model's mistake is an observation. If it raised, it would be a fault, and the model would go unjudged."""

    def __init__(self, sandbox, final):
        super().__init__(final=final, max_turns=8)
        self.sandbox = sandbox

    async def respond(self, episode, action, reward):
        if not (calls := action.get("tool_calls")):
            return Reply([], done=True)
        results = []
        for number, call in enumerate(calls):
            output = await self.run(call["function"]) if number < MOST_CALLS else "Too many calls in one turn."
            results.append({"role": "tool", "tool_call_id": call["id"], "content": output})
        return Reply(results)

    async def run(self, function):
        try:
            code = json.loads(function["arguments"])["code"]
        except (ValueError, LookupError, TypeError, RecursionError):
            code = None
        if function["name"] != "python" or not isinstance(code, str):
            return 'Call "python" with {"code": "..."}.'
        result = await self.sandbox.arun(code)
        output = result.stdout + result.stderr if result.status in ("ok", "error") else f"Stopped: {result.status}."
        return output[-LONGEST_OUTPUT:]


async def main(url, model):
    prompts = [rf"{problem} Give the answer in \boxed{{}}." for problem in PROBLEMS]
    with PluginHost() as host, Sandbox(time_limit=2) as sandbox:
        env = PythonTool(sandbox, final=host.load("builtin:math"))
        player = policy(url, model, tools=[PYTHON], max_tokens=1024)
        trajectories = await arollout(env, player, prompts, columns={"answer": list(PROBLEMS.values())})
    for problem, trajectory in zip(PROBLEMS, trajectories, strict=True):
        stated = trajectory.turns[-1].info["final"]["extracted"]
        print(f"{problem} {stated} earns {trajectory.reward:g} after {len(trajectory.turns)} turns")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    asyncio.run(main(*sys.argv[1:]))

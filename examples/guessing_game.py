"""A conversation: the player guesses a number, and is told whether to go higher or lower.

python examples/guessing_game.py
"""

from fractions import Fraction

from rewardhost import PluginHost, StepMeta
from rewardhost.env import Reply, TextEnv
from rewardhost.pipeline import rollout

PROMPT = "I am thinking of a whole number from 1 to {top}. Guess it. Answer with one number."


class GuessingGame(TextEnv):
    """Scored by `builtin:numeric_answer`, which also says what number it found in the action."""

    def respond(self, episode, action, reward):
        if reward == 1:
            return Reply("Correct.", done=True)
        try:
            guess = Fraction(episode.info["extracted"])
        except (TypeError, ValueError, ZeroDivisionError):
            return Reply("Answer with one number.")
        direction = "higher" if guess < episode.columns["answer"] else "lower"
        return Reply(f"No, my number is {direction} than {guess}. Guess again.")


def play(policy, secrets, top, max_turns):
    """One game for each secret number, printed and returned."""
    with PluginHost() as host:
        game = GuessingGame(host.load("builtin:numeric_answer"), max_turns=100)
        prompts = [PROMPT.format(top=top)] * len(secrets)
        trajectories = rollout(
            game, policy, prompts, StepMeta("guess", max_turns=max_turns), columns={"answer": secrets}
        )
    for secret, trajectory in zip(secrets, trajectories, strict=True):
        outcome = "out of turns" if trajectory.truncated else "found"
        print(f"{secret}: {outcome} after {[turn.action for turn in trajectory.turns]}")
    return trajectories


def bisect(history):
    low, high = 1, 100
    for guess, hint in zip(history[1::2], history[2::2], strict=True):
        number = int(guess["content"])
        low, high = (number + 1, high) if "higher" in hint["content"] else (low, number - 1)
    return str((low + high) // 2)


if __name__ == "__main__":
    play(lambda histories: [bisect(history) for history in histories], secrets=[75, 12, 100], top=100, max_turns=4)

"""Asks a policy for actions, and finds out whose fault it is when that fails."""

import threading
import weakref
from collections.abc import Awaitable, Callable, Mapping, Sequence
from itertools import repeat
from typing import Any

from rewardhost.host.errors import BadInput, SchemaMismatch, show

from .calling import Caller, is_async
from .messages import History, Text, copied, is_text, messages_of
from .trajectory import Trajectory

Actions = Sequence[Text | Exception]
Policy = Callable[[list[History]], Actions | Awaitable[Actions]]
"""From the histories of some episodes to an action for each. An exception in an action's place is a fault."""

_MOST_TRIED_ALONE = 24

# By the policy's id, for as long as a rollout uses it: two rollouts on one loop may share a model.
_locks: weakref.WeakValueDictionary[int, threading.RLock] = weakref.WeakValueDictionary()


class Player:
    """An `async` policy gets one history a call, so that none waits for another. A plain one gets them all."""

    def __init__(self, policy: Policy, step: str, caller: Caller) -> None:
        self._policy, self._step, self._caller = policy, step, caller
        self._is_async = is_async(policy)
        self._lock = _locks.setdefault(id(getattr(policy, "__self__", policy)), threading.RLock())

    async def act(self, playing: list[Trajectory]) -> list[Text | Exception]:
        if self._is_async:
            returned = await self._caller.each(self._policy, (([one.history],) for one in playing))
            return [one if isinstance(one, Exception) else self._actions(one, 1)[0] for one in returned]
        actions = await self._ask(playing)
        return await self._narrow(playing, actions) if isinstance(actions, Exception) else actions

    async def _ask(self, playing: list[Trajectory]) -> list[Text | Exception] | Exception:
        (returned,) = await self._caller.each(self._call_alone, [([one.history for one in playing],)])
        return returned if isinstance(returned, Exception) else self._actions(returned, len(playing))

    def _call_alone(self, histories: list[History]) -> Any:
        with self._lock:
            return self._policy(histories)

    async def _narrow(self, playing: list[Trajectory], error: Exception) -> list[Text | Exception]:
        """A call has failed as a whole. If some history from all over it passes alone, every good one is found."""
        actions: list[Text | Exception] = [error] * len(playing)
        if len(playing) == 1:
            return actions
        samples = range(0, len(playing), -(-len(playing) // _MOST_TRIED_ALONE))
        for count, index in enumerate(samples, 1):
            (actions[index],) = await self._halving([playing[index]])
            if not isinstance(actions[index], Exception):
                rest = [other for other in range(len(playing)) if other not in samples[:count]]
                for other, action in zip(rest, await self._halving([playing[at] for at in rest]), strict=True):
                    actions[other] = action
                break
        return actions

    async def _halving(self, playing: list[Trajectory]) -> list[Text | Exception]:
        actions = await self._ask(playing) if playing else []
        if not isinstance(actions, Exception):
            return actions
        if not (half := len(playing) // 2):
            return [actions]
        return await self._halving(playing[:half]) + await self._halving(playing[half:])

    def _actions(self, returned: Any, count: int) -> list[Text | Exception]:
        is_column = hasattr(returned, "__iter__") and not isinstance(returned, str | Mapping)
        actions = list(returned) if is_column else []
        if len(actions) == count:
            if all(map(isinstance, actions, repeat(str))):
                return actions
            if all(isinstance(action, Exception) or is_text(action) for action in actions):
                return [action if isinstance(action, str | Exception) else _own(action) for action in actions]
        raise SchemaMismatch(
            f"step {self._step!r}: the policy should return {count} actions, one for each history, each a string, "
            f"a chat message with a role or a list of those, but returned {show(actions or returned)}"
        )


def _own(action: Any) -> Text | Exception:
    """A copy of the action, unless it speaks for the environment. It may hold the results of tools that it called."""
    roles = [message["role"] for message in messages_of(action, "assistant")]
    if not roles:
        return ""  # an empty turn must stand in the history too, or an earlier one would pass for the last
    if roles[0] != "assistant" or any(role not in ("assistant", "tool") for role in roles):
        return BadInput(f"an action's first role should be 'assistant', and any other that or 'tool': {show(roles)}")
    own: Text = copied(action)
    return own

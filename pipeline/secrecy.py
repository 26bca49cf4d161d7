"""Keeps the columns of a `journal = false` step out of the other steps' records."""

from collections.abc import Iterator, Sequence

from rewardhost.host.paths import folded, head, prefixes
from rewardhost.host.schema import FROM_ADAPTERS

from .plan import CompiledStep


def leaks(steps: Sequence[CompiledStep], may_store: Sequence[str]) -> Iterator[str]:
    """The columns of a `journal = false` step that a journaled step would write to disk."""
    names = {step.name for step in steps}

    def allowed(column: str) -> bool:
        if column in (*FROM_ADAPTERS, "truncated"):  # they only say more of columns that are checked themselves
            return True
        # Listing a step's reward does not list the other columns that it adds.
        return any(prefix in may_store for prefix in prefixes(column) if prefix == column or prefix not in names)

    for private in (step for step in steps if not step.meta.journal):
        secrets = [path for read in private.reads.values() for path in read.paths]
        for step in (step for step in steps if step.meta.journal):
            shared = [source for source in step.sources if head(source) == private.name]
            shared += [secret for secret in secrets if head(secret) == step.name]
            for source in step.sources:
                if private.reads_all and head(source) not in names:
                    shared.append(source)
                shared += [max(source, secret, key=len) for secret in secrets if _overlap(source, secret, names)]
            if step.reads_all:
                shared += [secret for secret in secrets if head(secret) not in names]
            if step.reads_all and private.reads_all:
                yield (
                    f"step {step.name!r} would journal every column, and step {private.name!r}, which has "
                    "journal = false, reads every column; have one of the plugins name the columns that it reads"
                )
            elif leaked := [column for column in dict.fromkeys(shared) if not allowed(column)]:
                yield (
                    f"step {step.name!r} would journal {leaked}, which step {private.name!r} reads or adds with "
                    f"journal = false; turn off the journal of {step.name!r} too, or list them in may_store"
                )


def _overlap(one: str, other: str, steps: set[str]) -> bool:
    """Whether two paths are the same, or one leads into the other. A step's reward holds no other column."""
    short, long = sorted((path if head(path) in steps else folded(path) for path in (one, other)), key=len)
    return short == long or (short in prefixes(long) and short not in steps)

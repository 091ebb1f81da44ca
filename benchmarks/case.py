"""A piece of work that several contenders do in turn, and the report on it."""

import statistics
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from .commands import Measurement

Rounds = dict[str, list[Measurement]]


@dataclass(frozen=True)
class Case:
    title: str
    contenders: Mapping[str, Callable[[], Measurement]]
    # A figure, then ours and theirs.
    ratios: list[tuple[str, str, str]]
    # How far, as a share, a contender's proof may be from the first contender's.
    tolerance: float = 0.01

    def run(self, repeats: int, on_measured: Callable[[str, Measurement], None]) -> Rounds:
        """In turn, so that a slow spell of the machine falls on all alike."""
        rounds: Rounds = {name: [] for name in self.contenders}
        for _ in range(repeats):
            for name, contender in self.contenders.items():
                rounds[name].append(contender())
                on_measured(name, rounds[name][-1])
        return rounds

    def report(self, rounds: Rounds) -> Iterator[str]:
        yield f"\n{self.title}: median (least to most)"
        for name, each in rounds.items():
            yield f"  {name}"
            for figure in each[0].figures:
                yield f"    {figure}: {_spread([x.figures[figure] for x in each])}"
            if each[0].proof:
                yield f"    proof: within {disagreement(rounds, name):.3%} of the first contender"
        for figure, ours, theirs in self.ratios:
            if theirs in rounds:
                pairs = zip(rounds[ours], rounds[theirs], strict=True)
                ratios = [a.figures[figure] / b.figures[figure] for a, b in pairs]
                if figure.startswith("seconds"):
                    yield f"  {figure}, {theirs} / {ours}: {_spread([1 / x for x in ratios])}"
                else:
                    yield f"  {figure}, {ours} / {theirs}: {_spread(ratios)}"

    def did_other_work(self, rounds: Rounds) -> list[str]:
        return [name for name in rounds if not disagreement(rounds, name) <= self.tolerance]


def disagreement(rounds: Rounds, name: str) -> float:
    reference = np.array(next(iter(rounds.values()))[0].proof)
    proofs = np.array([each.proof for each in rounds[name]])
    return float(np.abs(proofs / reference - 1).max(initial=0))


def _spread(values: list[float]) -> str:
    return f"{statistics.median(values):.4g} ({min(values):.4g} to {max(values):.4g})"

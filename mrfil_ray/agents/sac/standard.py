"""Whether training episodes succeed as often as they did at first, when the clone acted."""

from statistics import NormalDist

from mrfil_ray.data.episodes import Episodes, Source

EPISODES, OPENING_STEPS = 20, 2000
"""The opening lasts until either is reached. It is held against as many of the newest episodes."""
MOST_PULL = 200
"""About what it takes to outweigh tracking."""


class Standard:
    def __init__(self, ends_in_success: bool) -> None:
        self.ends_in_success, self.steps = ends_in_success, 0
        self.opening, self.later = dict[int, bool](), dict[int, bool]()
        self.helped = set[int]()

    def add(self, steps: Episodes) -> None:
        self.helped.update(steps.episode[steps.source == Source.INTERVENTION].tolist())
        told = steps.outcome >= 0
        known = (steps.terminals | steps.timeouts) & (told | self.ends_in_success)
        for row in known.nonzero()[0]:
            episode = int(steps.episode[row])
            if episode in self.opening or episode in self.later:
                continue  # Several chunks end with it.
            won = bool(steps.outcome[row] if told[row] else steps.terminals[row])
            won &= episode not in self.helped
            if len(self.opening) < EPISODES and self.steps + row < OPENING_STEPS:
                self.opening[episode] = won
                continue
            if self.pull() >= MOST_PULL:
                # Held to the clone, the policy shows that one's rate, which undoes a lucky opening.
                del self.opening[next(iter(self.opening))]
                self.opening[episode] = won
            self.later[episode] = won
        self.steps += len(steps)

    def pull(self) -> float:
        """A factor on the clone's weight. It rises from 1 as a loss becomes likelier than not."""
        if not (self.opening and self.later):
            return 1.0
        newest = list(self.later.values())[-EPISODES:]
        if sum(newest) / len(newest) >= sum(self.opening.values()) / len(self.opening):
            return 1.0
        loss = success_rate(list(self.opening.values())) - success_rate(newest)
        return 1 / max(min(2 * loss.cdf(0), 1) ** 3, 1 / MOST_PULL)


def success_rate(outcomes: list[bool]) -> NormalDist:
    """About the posterior under Jeffreys' prior."""
    mean = (sum(outcomes) + 0.5) / (len(outcomes) + 1)
    return NormalDist(mean, (mean * (1 - mean) / (len(outcomes) + 2)) ** 0.5)

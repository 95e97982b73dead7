"""Work for CPython that its own training, which is a part of its tests, does not have."""

import heapq
import json
import random
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass
class Particle:
    x: float
    y: float
    dx: float = 0.0
    dy: float = 0.0

    def fall_towards(self, other: "Particle") -> None:
        x, y = other.x - self.x, other.y - self.y
        pull = 0.001 / (x * x + y * y + 0.1)
        self.dx += x * pull
        self.dy += y * pull


def swarm(rng: random.Random) -> int:
    particles = [Particle(rng.random(), rng.random()) for _ in range(60)]
    for _ in range(250):
        for one in particles:
            for other in particles:
                one.fall_towards(other)
            one.x, one.y = one.x + one.dx, one.y + one.dy
    return sum(it.x > 0 for it in particles)


def shortest_path(rng: random.Random) -> int:
    side = 220
    costs = {(x, y): rng.randrange(1, 10) for x in range(side) for y in range(side)}
    queue, done = [(0, (0, 0))], dict[tuple[int, int], int]()
    while queue:
        cost, (x, y) = heapq.heappop(queue)
        if done.setdefault((x, y), cost) == cost:
            near = ((x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1))
            for cell in near:
                if cell in costs:
                    heapq.heappush(queue, (cost + costs.pop(cell), cell))
    return done[side - 1, side - 1]


def words(rng: random.Random) -> int:
    text = " ".join("".join(rng.choices("etaoinshr", k=rng.randrange(1, 7))) for _ in range(80_000))
    counts = Counter(it[0].title() for it in re.finditer(r"\b[aeiou]\w+", text))
    records = [{"word": word, "count": count} for word, count in counts.most_common()]
    return sum(len(json.loads(json.dumps(records, indent=1))) for _ in range(10))


def partitions(total: int, largest: int) -> Iterator[tuple[int, ...]]:
    if total == 0:
        yield ()
    for first in range(min(total, largest), 0, -1):
        for rest in partitions(total - first, first):
            yield (first, *rest)


results = [work(random.Random(1)) for work in (swarm, shortest_path, words)]
print(*results, sum(map(len, partitions(44, 44))))

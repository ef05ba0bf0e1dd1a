"""In what order the devices of a node copy to each other."""

from itertools import combinations

Copy = tuple[int, int]  # the ranks of its source and its target


def copy_turns(ranks: int, *, at_once: bool) -> list[list[Copy]]:
    """Every ordered pair once. The copies of one turn run together, and share no rank."""
    pairs = list(combinations(range(ranks), 2))
    turns = [[pair] for pair in pairs]
    if at_once:
        # A round robin. Of an even number, the last rank meets the one that would sit the round out.
        rounds = ranks - 1 + ranks % 2
        turns = [[] for _ in range(rounds)]
        for low, high in pairs:
            turns[(low + (high if high < rounds else low)) % rounds].append((low, high))
    return [way for turn in turns if turn for way in (turn, [(high, low) for low, high in turn])]

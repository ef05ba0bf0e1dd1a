from itertools import chain, combinations

from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.links.isolation import Isolation, Trial, ordered, round_robin


def search(domains, passes, scan=False):
    trials, rounds = [], 0
    while pairs := (isolation := Isolation(trials)).next_round(domains, scan=scan):
        assert len(set(chain(*pairs))) == 2 * len(pairs), "a member is in two pairs of one round"
        trials += [Trial(pair, passes(*pair)) for pair in pairs]
        rounds += 1
        assert rounds <= 3 * len(domains)
    return isolation, rounds, trials


def fleet(size, per_switch=None):
    return {f"n{n:04}": f"s{n // per_switch}" if per_switch else "" for n in range(size)}


@given(st.integers(4, 300), st.none() | st.integers(1, 33), st.randoms(use_true_random=False))
def test_up_to_a_tenth_are_named_in_three_rounds(size, per_switch, random):
    domains = fleet(size, per_switch)
    first = random.randrange(size)
    # Neighbours fail together as readily as strangers.
    candidates = random.choice([list(domains), list(domains)[first:] + list(domains)[:first]])
    number = random.randint(1, max(1, size // 10))
    bad = set(random.choice([candidates[:number], random.sample(candidates, number)]))

    isolation, rounds, _ = search(domains, lambda *ends: bad.isdisjoint(ends))

    assert (isolation.culprits, isolation.sound) == (bad, domains.keys() - bad)
    assert rounds <= 3


def test_the_rounds_do_not_grow_with_the_cluster():
    domains = fleet(10_001, 16)
    bad = set(list(domains)[:500] + list(domains)[-500:])

    isolation, rounds, _ = search(domains, lambda *ends: bad.isdisjoint(ends))

    assert (isolation.culprits, rounds) == (bad, 3)


@given(st.integers(2, 40), st.randoms(use_true_random=False), st.booleans())
def test_no_good_member_is_blamed_however_many_are_bad(size, random, scan):
    domains = fleet(size)
    bad = set(random.sample(list(domains), random.randint(0, size)))

    isolation, _, _ = search(domains, lambda *ends: bad.isdisjoint(ends), scan)

    assert isolation.culprits | isolation.suspects <= bad
    assert isolation.sound.isdisjoint(bad)


@given(st.integers(2, 20), st.randoms(use_true_random=False), st.booleans())
def test_a_search_ends_whatever_the_results(size, random, scan):
    _, rounds, trials = search(fleet(size, 3), lambda *_: random.random() < 0.5, scan)

    assert rounds <= (size if scan else 3) + 12
    assert set(chain(*(trial.ends for trial in trials))) == set(fleet(size))


@given(st.integers(2, 30))
def test_a_scan_meets_every_pair_once(size):
    members = list(fleet(size))
    rounds = list(round_robin(members))

    assert len(rounds) == size - 1 + size % 2
    assert sorted(ordered(*pair) for pair in chain(*rounds)) == list(combinations(members, 2))


def test_a_healthy_fleet_takes_one_round():
    assert search(fleet(64, 8), lambda *_: True)[1] == 1


def test_a_bad_path_between_two_good_members_blames_neither():
    isolation, rounds, _ = search(fleet(8), lambda *ends: set(ends) != {"n0000", "n0001"})

    assert not isolation.culprits | isolation.suspects
    assert (isolation.unexplained(), rounds) == ({("n0000", "n0001"): [False, False]}, 3)

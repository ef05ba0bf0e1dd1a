from tests.collector.outlets.stand_ins import fleet_of


def test_a_frozen_collector_does_not_take_its_own_pause_for_silence():
    fleet = fleet_of("a")
    fleet.lease_s, connection = 10, fleet.connections["a"]
    thawed_s = round(connection.heard_s) + 100

    for second in range(20):
        fleet.hang_up_on_silence(thawed_s + second)
    assert connection.open and fleet.presence("a", thawed_s + 1).online

    fleet.hang_up_on_silence(thawed_s + 21)
    assert not connection.open


def test_a_connected_nodes_last_sign_of_life_reaches_the_store_a_few_nodes_at_a_time():
    fleet = fleet_of(*(f"n{number}" for number in range(60)))
    saved, now_s = fleet._journal.save_node, fleet.connections["n59"].heard_s

    def saved_after(seconds):
        saved.reset_mock()
        fleet.save_last_seen(now_s + seconds)
        return saved.call_count

    assert [saved_after(seconds) for seconds in (10, 301, 302, 303, 700)] == [0, 50, 10, 0, 50]

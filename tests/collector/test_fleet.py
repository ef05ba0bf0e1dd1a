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

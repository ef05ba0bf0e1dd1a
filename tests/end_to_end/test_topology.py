from tests.rig import kill


def test_switches_and_the_rest_of_a_declaration_are_set_apart_and_outlast_the_collector(rig, tmp_path):
    collector, file = rig.collector(), tmp_path / "topology.conf"
    file.write_text("SwitchName=a Nodes=n[1-2],other\nSwitchName=b Nodes=n3\nSwitchName=top Switches=a,b\n")

    def declare(*options):
        result = rig.seatrial("cluster", "set", "hall", *options)
        assert result.returncode == 0, result.stderr
        return result.stderr

    declare("--hosts", "n[1-4]", "--gpu-model", "H100")
    assert "Under no switch: n4" in declare("--topology", file)
    assert declare("--rack", "c=n[3-4]") == ""
    assert "No longer declared: --gpu-model H100" in declare("--hosts", "n[1-4]", "--gpus-per-node", 8)
    kill(collector)
    rig.collector()

    (hall,) = rig.json("cluster", "list")["clusters"]
    assert (len(hall["hosts"]), hall["gpus_per_node"]) == (4, 8)
    assert {each["name"]: each["hosts"] + each["switches"] for each in hall["switches"]} == {
        "a": ["n1", "n2", "other"],
        "top": ["a"],
        "c": ["n3", "n4"],
    }

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.errors import InputError
from seatrial_analysis.results import Switch
from seatrial_formats.readers.topology import read_topology

LEAVES = (Switch("s0", ("n08", "n09", "n10")), Switch("s1", ("m1", "x")))
TREE = (*LEAVES, Switch("top", (), ("s0", "s1")))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("topology") / "topology.conf"

    def read(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return read_topology(str(path))

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_as_a_site_writes_it(read, encoding):
    text = (
        "# Hall B \\\r\n\r\n  switchname=s0\tNODES=n[08-10] LinkSpeed=400  # rack 1\r\n"
        'SwitchName = s1 \\\r\n   Nodes="m1,\\ # the spare\r\nx"\r\nSwitchName=top Switches=s[0-1]'
    )
    assert read(text, encoding) == TREE


def test_what_scontrol_prints_gives_no_nodes_to_upper_switches(read):
    text = """SwitchName=s0 Level=0 LinkSpeed=1 Nodes=n[08-10]
SwitchName=s1 Level=0 LinkSpeed=1 Nodes=m1,x Switches=(null)
SwitchName=top Level=1 LinkSpeed=1 Nodes=m1,n[08-10],x Switches=s[0-1]
"""
    assert read(text) == TREE


def test_blocks_are_leaves(read):
    assert read("BlockName=s0 Nodes=n[08-10]\nBlockName=s1 Nodes=m1,x\nBlockSizes=2,4\n") == LEAVES
    shown = """BlockName=s0 BlockIndex=0 Nodes=n[08-10] BlockSize=2
BlockName=s1 BlockIndex=1 Nodes=m1,x BlockSize=2
AggregatedBlock=s[0-1] BlockIndex=2 Nodes=m1,n[08-10],x BlockSize=4
"""
    assert read(shown) == LEAVES


def test_a_range_may_outgrow_its_zeros(read):
    (switch,) = read("SwitchName=a Nodes=n[01-128]")
    assert set(switch.hosts) == {f"n{number:02}" for number in range(1, 129)}


def test_a_name_is_made_plain_wherever_it_stands(read):
    switches = read("SwitchName=MF0;ib:QM87/U1 Nodes=a\nSwitchName=top Switches=MF0;ib:QM87/U1")
    assert switches == (Switch("MF0_ib_QM87_U1", ("a",)), Switch("top", (), ("MF0_ib_QM87_U1",)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# nothing\n", "no line such as"),
        ("SwitchName=a Nodes=x\n\nSwitchName=a Nodes=y", "line 3: a is already defined on line 1"),
        ("SwitchName=a Nodes=x\nSwitchName=b \\\nSwitches=a,c", "line 2: no line defines switch c"),
        ("SwitchName=a Node=x", "'node' is no key"),
        ("SwitchName=a\nNodes=x", "line 2: a line has one SwitchName"),
        ("SwitchName=a Nodes=x SwitchName=b Nodes=y", "given twice"),
        ("SwitchName=a Nodes=x[1-", "bracket is not closed"),
        ("SwitchName=a Nodes=x[1-999999999]", "at most 100,000"),
        ("Include /etc/slurm/more.conf", "scontrol show topology"),
        ("---\n- topology: a", "scontrol show topology"),
        ("SwitchName=стойка Nodes=x", "'стойка' is no switch name"),
        ("RingName=a Nodes=x", "'ringname' is no key"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@given(st.lists(st.sampled_from(["SwitchName", "Nodes", "Switches", *'= \n\\#"[]-,1a/é']), max_size=14))
def test_any_text_is_read_or_refused(read, pieces):
    try:
        switches = read("SwitchName=z Nodes=z\nSwitchName=" + "".join(pieces))
    except InputError as error:
        assert "topology.conf, line " in str(error)
    else:
        assert switches[0] == Switch("z", ("z",))


def test_a_loop_is_named_even_where_no_line_has_nodes(read):
    with pytest.raises(InputError, match="line 1: switches form a loop: a below b below a"):
        read("SwitchName=a Switches=b\nSwitchName=b Switches=a\n")

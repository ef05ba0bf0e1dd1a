"""Which judges look at each workload's results, after their speed has been judged."""

from collections.abc import Callable, Mapping, Sequence

from seatrial_analysis.coverage import examine_memory
from seatrial_analysis.endurance import examine_endurance
from seatrial_analysis.examination import Examination
from seatrial_analysis.host_link import examine_host_link
from seatrial_analysis.node_links import examine_node_links
from seatrial_analysis.vote import examine_answers

EXAMINERS: Mapping[str, Sequence[Callable[[Examination], None]]] = {
    "matmul": (examine_answers,),
    "soak": (examine_endurance, examine_answers),
    "memory": (examine_memory,),
    "host-copy": (examine_host_link,),
    "collectives": (examine_node_links,),
}

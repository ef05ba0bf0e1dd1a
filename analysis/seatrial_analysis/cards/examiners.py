"""Which judges look at each workload's results, after their speed has been judged."""

from collections.abc import Callable, Mapping, Sequence

from seatrial_analysis.cards.endurance import examine_endurance
from seatrial_analysis.cards.examination import Examination
from seatrial_analysis.cards.host_link import examine_host_link
from seatrial_analysis.cards.memory_coverage import examine_memory
from seatrial_analysis.cards.vote import examine_answers
from seatrial_analysis.node_links.judge import examine_node_links

EXAMINERS: Mapping[str, Sequence[Callable[[Examination], None]]] = {
    "matmul": (examine_answers,),
    "soak": (examine_endurance, examine_answers),
    "memory": (examine_memory,),
    "host-copy": (examine_host_link,),
    "collectives": (examine_node_links,),
}

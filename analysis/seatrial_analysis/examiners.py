"""Which judges look at each workload's results, after their speed has been judged."""

from collections.abc import Callable, Mapping, Sequence

from seatrial_analysis.examination import Examination

EXAMINERS: Mapping[str, Sequence[Callable[[Examination], None]]] = {}

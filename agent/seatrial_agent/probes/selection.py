"""The operator's choice of GPUs."""

from collections.abc import Sequence

from seatrial_analysis.errors import InputError


class Selection:
    """UUIDs or NVML indices. Each is tied to its card once, since indices shift when a card is lost."""

    def __init__(self, names: Sequence[str]) -> None:
        self._uuids: dict[str, str | None] = dict.fromkeys(name.strip() for name in names)
        if not self._uuids:
            raise InputError("the list of GPUs to use is empty")
        self._checked = False
        self._index_count = 0

    def __contains__(self, uuid: str) -> bool:
        return uuid in self._uuids.values()

    @property
    def unresolved(self) -> list[str]:
        return [name for name, uuid in self._uuids.items() if uuid is None]

    def resolve(self, uuids_by_index: Sequence[str | None], missing_count: int) -> None:
        """Raises InputError, unless the names that match nothing may be those of the missing cards."""
        known = {}
        for index, uuid in enumerate(uuids_by_index):
            if uuid is not None:
                known[_bare(uuid)] = uuid
                if len(uuids_by_index) >= self._index_count:  # a shorter list has shifted
                    known[str(index)] = uuid
        self._index_count = max(self._index_count, len(uuids_by_index))
        for name in self.unresolved:
            self._uuids[name] = known.get(_bare(name))
        if not self._checked and len(self.unresolved) > missing_count:
            choices = ", ".join(f"{index} ({uuid})" for index, uuid in enumerate(uuids_by_index) if uuid)
            unknown = ", ".join(repr(name) for name in self.unresolved)
            raise InputError(f"unknown GPU {unknown}: this machine has {choices or 'no NVIDIA GPU'}")
        self._checked = True


def _bare(uuid: str) -> str:
    return uuid.lower().removeprefix("gpu-")  # as torch prints it

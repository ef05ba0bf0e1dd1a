"""The models that `train` knows, one a file. They load without torch."""

from seatrial_workloads.models.bert import BertBase
from seatrial_workloads.models.model import Model

MODELS: dict[str, Model] = {
    "bert-base": BertBase(),
}

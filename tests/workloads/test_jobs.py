"""The workloads' steps, in this process."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from seatrial_analysis.gpus import DTYPES
from seatrial_workloads.catalogue import WORKLOADS
from seatrial_workloads.models import MODELS
from seatrial_workloads.workload import Placement

BERT = MODELS["bert-base"]
FULL = {"model": "bert-base", "size": "full", "dtype": "bf16", "batch_size": 2, "sequence_length": 512}
SMALL = FULL | {"size": "small", "dtype": "fp32", "sequence_length": 8}


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        self.calls.append((operation.overloadpacket.__name__, args, result))
        return result

    def names(self):
        return {name for name, _, _ in self.calls}


@pytest.fixture(autouse=True)
def contained_torch():
    matmul = torch.backends.cuda.matmul
    threads, precision = torch.get_num_threads(), matmul.fp32_precision
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)
    matmul.fp32_precision = precision


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_matmul_step_is_one_product_of_random_inputs_in_the_type_asked_for(dtype):
    job = WORKLOADS["matmul"].build({"dtype": dtype, "m": 16, "n": 32, "k": 64}, Placement("cpu"))
    with Operations() as operations:
        job.step()
    ((_, (a, b, *_), product),) = operations.calls
    assert (a.shape, b.shape, b.stride()) == ((16, 64), (64, 32), (1, 64))
    assert a.element_size() * 8 == b.element_size() * 8 == int(dtype[2:])
    assert a.double().std() == pytest.approx(1, abs=0.2)
    assert torch.allclose(product.double(), a.double() @ b.double(), rtol=0.02, atol=0.1)
    assert (torch.backends.cuda.matmul.fp32_precision == "tf32") == (dtype == "tf32")


def test_full_size_bert_has_the_published_parameters_and_the_flops_that_we_state():
    with torch.device("meta"):
        module = BERT.build(FULL)
    assert sum(weight.numel() for weight in module.parameters()) == BERT.parameter_count(FULL) == 109_514_298
    with FlopCounterMode(display=False) as counter:
        BERT.loss(module, FULL, "meta").backward()
    assert counter.get_total_flops() / 2 == pytest.approx(BERT.flops_per_sample(FULL), rel=0.02)
    assert module.config._attn_implementation == "sdpa"


@pytest.mark.parametrize("dtype", ["fp32", "bf16", "fp16"])
def test_a_training_step_is_fused_in_its_precision_and_reads_nothing_back(dtype):
    job = WORKLOADS["train"].build(SMALL | {"dtype": dtype}, Placement("cpu"))
    job.step()
    with Operations() as operations:
        job.step()
    job.verify()
    products = {result.element_size() * 8 for name, _, result in operations.calls if name == "addmm"}
    assert products == {int(dtype[2:])}
    assert "_fused_adamw_" in operations.names()
    assert ("_amp_update_scale_" in operations.names()) == (dtype == "fp16")
    # On a GPU, each of these would make the host wait.
    assert not operations.names() & {"_local_scalar_dense", "nonzero", "equal"}
    assert job.figures()["parameters"] == BERT.parameter_count(SMALL)


def test_one_non_finite_loss_is_a_failure(monkeypatch):
    job = WORKLOADS["train"].build(SMALL, Placement("cpu"))
    real_loss = BERT.loss
    with monkeypatch.context() as patch:
        patch.setattr(BERT, "loss", lambda *args: real_loss(*args) + float("inf"))
        job.step()
    job.step()
    with pytest.raises(RuntimeError, match="loss is not finite"):
        job.verify()

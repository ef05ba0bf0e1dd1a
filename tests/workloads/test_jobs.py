"""The workloads' steps, in this process."""

from functools import partial

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from seatrial_analysis.gpus import DTYPES
from seatrial_workloads.catalogue import WORKLOADS
from seatrial_workloads.models import architecture_of
from seatrial_workloads.models.bert import Bert
from seatrial_workloads.models.causal import CausalLanguageModel
from seatrial_workloads.workload import Placement
from tests.workloads.examples import CPU, EVERY_ARCHITECTURE, REFERENCE_MODELS

TRAIN = WORKLOADS["train"]
# On a GPU, each of these would make the host wait.
HOST_WAITS = {"_local_scalar_dense", "nonzero", "equal", "is_nonzero", "lift_fresh"}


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


def training(**parameters):
    settings = TRAIN.resolve({"batch_size": 2} | parameters, [CPU])
    return TRAIN.build(settings, Placement("cpu"))


def second_step(job):
    job.step()
    with Operations() as operations:
        job.step()
    job.verify()
    return operations


@pytest.mark.parametrize("dtype", ["fp32", "bf16", "fp16"])
def test_a_training_step_is_fused_and_in_its_precision(dtype):
    operations = second_step(training(dtype=dtype, sequence_length=8))
    products = {result.element_size() * 8 for name, _, result in operations.calls if name == "addmm"}
    assert products == {int(dtype[2:])}
    assert "_fused_adamw_" in operations.names()
    assert ("_amp_update_scale_" in operations.names()) == (dtype == "fp16")
    assert not operations.names() & HOST_WAITS


@pytest.mark.parametrize("parameters", EVERY_ARCHITECTURE.values(), ids=EVERY_ARCHITECTURE)
def test_no_model_makes_the_host_wait_and_each_has_fused_attention(parameters, monkeypatch):
    calls, fused = [], torch.nn.functional.scaled_dot_product_attention
    monkeypatch.setattr(
        torch.nn.functional,
        "scaled_dot_product_attention",
        lambda *args, **kwargs: calls.append(kwargs) or fused(*args, **kwargs),
    )
    assert not second_step(training(**parameters)).names() & HOST_WAITS
    architecture = architecture_of(TRAIN.resolve(parameters, [CPU]))
    assert bool(calls) == (architecture.model_type != "resnet")
    if isinstance(architecture, CausalLanguageModel):
        # A mask would rule out the fastest kernel, and without either the model would see its answers.
        assert all(call["is_causal"] and call["attn_mask"] is None for call in calls)


@pytest.mark.parametrize("model", REFERENCE_MODELS)
def test_checkpointing_changes_no_result(model):
    losses = []
    for checkpoints in (False, True):
        torch.manual_seed(0)
        job = training(model=model, activation_checkpointing=checkpoints)
        job.step(), job.step()
        losses.append(job.figures()["last_loss"])
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)


def test_like_blocks_are_compiled_once_also_under_checkpointing(monkeypatch):
    graphs = []

    def count(graph, inputs):  # in place of inductor, which takes a minute
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=count))
    job = training(model="llama-7b", compile=True, activation_checkpointing=True)
    job.step(), job.step()
    job.verify()
    assert len(graphs) == 1


def test_one_non_finite_loss_is_a_failure(monkeypatch):
    real_loss, additions = Bert.loss, iter([float("inf"), 0])
    monkeypatch.setattr(Bert, "loss", lambda *args: real_loss(*args) + next(additions))
    job = training()
    job.step()
    job.step()
    with pytest.raises(RuntimeError, match="loss is not finite"):
        job.verify()

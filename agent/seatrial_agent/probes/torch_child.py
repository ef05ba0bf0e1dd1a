"""The child in which `doctor` imports torch. It starts CUDA but puts no context on any card."""

import importlib
import sys
import warnings

from seatrial_agent.probes import child_side


def main() -> None:
    send = child_side.attach()
    warnings.simplefilter("ignore")
    child_side.remark("importing torch")
    try:
        torch = importlib.import_module("torch")  # here alone: the agent's own process never loads it
        version, cuda = str(torch.__version__), torch.version.cuda
    except Exception as error:
        send({"import_error": _first_line(error)})
        return
    cuda_error, architectures = None, []
    if cuda and "--cuda" in sys.argv:
        child_side.remark("starting CUDA")
        try:
            torch.cuda.init()
            architectures = torch.cuda.get_arch_list()
        except Exception as error:
            cuda_error = _first_line(error)
    send({"version": version, "cuda": cuda, "cuda_error": cuda_error, "architectures": architectures})


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


if __name__ == "__main__":
    main()

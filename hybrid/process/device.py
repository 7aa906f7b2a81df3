"""The torch device that a setting names."""

from typing import TYPE_CHECKING

from hybrid.errors import InputError

if TYPE_CHECKING:
    import torch


def torch_device(name: str) -> "torch.device":
    import torch

    kind, _, index = name.partition(":")
    if name != "cpu" and (kind != "cuda" or not (index or "0").isdecimal()):
        raise InputError(
            f'Unknown device {name!r}. Choose "cpu", "cuda" or "cuda:K": the solver needs float64.'
        )
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"The device {name} is absent: torch {torch.__version__} sees {torch.cuda.device_count()} GPU(s). "
            'Use the device "cpu", or install a CUDA build of torch on a machine with a GPU.'
        )
    return torch.device(name)

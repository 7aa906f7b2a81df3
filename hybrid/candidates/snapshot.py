"""A module's own float64 copy on the CPU, which further training does not change."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from hybrid.errors import InputError
from hybrid.problem.potential import TorchFunction
from hybrid.process.torch_state import own_torch_state


@own_torch_state()
def snapshot(function: TorchFunction) -> TorchFunction:
    """Any other callable is used as it is: there is no telling what it refers to."""
    if not callable(function):
        raise InputError(f"A candidate must be a torch function or module, not {function!r}.", "bad-function")
    if not isinstance(function, torch.nn.Module):
        return function
    try:
        with torch.no_grad():
            with _CopyingInDouble():
                module = copy.deepcopy(function)
            for tensor in (*module.parameters(), *module.buffers()):
                tensor.requires_grad_(False).data = _in_double(tensor)
    except Exception as error:
        raise InputError(
            f"The candidate's module cannot be copied: {type(error).__name__}: {error}. Convert it with "
            ".cpu().double(), and pass a function that calls it, such as lambda x: module(x).",
            "bad-function",
        ) from error
    return module


def _in_double(tensor: Tensor) -> Tensor:
    inexact = tensor.is_floating_point() or tensor.is_complex()
    dtype = torch.promote_types(tensor.dtype, torch.float64) if inexact else tensor.dtype
    return tensor.detach().to("cpu", dtype, copy=True)


class _CopyingInDouble(TorchFunctionMode):
    """Reaches the tensors that are plain attributes, at any depth, and those that hang on an autograd graph."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _in_double(args[0]) if func is Tensor.__deepcopy__ else func(*args, **(kwargs or {}))

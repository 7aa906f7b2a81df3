"""The state in which all torch work runs, whatever the caller has set. The caller's is back afterwards."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def own_torch_state() -> Iterator[None]:
    """Autograd on, float64 and the CPU by default, no autocast. As a decorator, it loads torch at the call."""
    import torch

    with _PROCESS_FLAGS.held(), ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        # Only where needed: autocast empties the caller's cache, and a device context slows every operation.
        if torch.is_autocast_enabled("cpu"):
            stack.enter_context(torch.autocast("cpu", enabled=False))
        if torch.empty(0).device.type != "cpu":
            stack.enter_context(torch.device("cpu"))
        yield


class _ProcessFlags:
    """torch's flags that all threads share. The first call to enter sets them, and the last restores them."""

    def __init__(self) -> None:
        self._lock, self._holders, self._undo = threading.Lock(), 0, ExitStack()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if self._holders == 0:
                self._set()
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if self._holders == 0:
                    self._undo.close()

    def _set(self) -> None:
        import torch

        self._undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float64)
        # Anomaly detection would raise at the harmless 0·∞ of a far tail.
        self._undo.enter_context(torch.autograd.set_detect_anomaly(False))
        if strictness := torch.get_deterministic_debug_mode():
            self._undo.callback(torch.set_deterministic_debug_mode, strictness)
            torch.set_deterministic_debug_mode(0)
        # A compiled function has no second derivatives, and would be compiled anew for each kind of call.
        if "torch._dynamo" in sys.modules:  # slow to import, and nothing is compiled without it
            self._undo.enter_context(torch.compiler.set_stance("force_eager"))


_PROCESS_FLAGS = _ProcessFlags()

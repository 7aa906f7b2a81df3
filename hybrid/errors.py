"""The failures that a user is meant to read. Each message names the cause and the remedy."""


class HybridError(Exception):
    exit_status = 1


class InputError(HybridError, ValueError):
    """What was asked is malformed, or past a stated limit."""

    exit_status = 2


class SolveError(HybridError, RuntimeError):
    """What was asked is well formed, but no answer can be vouched for."""

    exit_status = 3


class NoSolution(SolveError):
    """The problem has no positive solution of the kind that was asked for."""


class NotConverged(SolveError):
    """A solution may exist, but the result failed its checks."""

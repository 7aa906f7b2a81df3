"""The neural solver as a corrector: train a network from one start."""

import logging
from dataclasses import replace

import torch

from hybrid.errors import Failure, InputError, outcome
from hybrid.landscape.existence import above_the_spectrum
from hybrid.landscape.survey import survey
from hybrid.problem import Problem, Settings
from hybrid.process.parallel import Ranks
from hybrid.process.torch_state import own_torch_state
from hybrid.ritz.fibre import AboveSpectrum, Group
from hybrid.ritz.free_state import first_shape
from hybrid.ritz.result import accepted
from hybrid.ritz.training import Fit, Training
from hybrid.ritz.warm import carried_on
from hybrid.solution import Solution
from hybrid.solution.classifier import wanted_state
from hybrid.solution.corrector import Corrector, Start

log = logging.getLogger(__name__)

MAX_DIM_WITHOUT_SYMMETRY = 10  # above it, Monte-Carlo noise drowns the checks
_DROWNING = 30.0  # V over the kinetic term, from which its mean is taken off before any sum


class Ritz(Corrector):
    name = "ritz"
    needs_smooth_potential = True
    patience = 4  # each failure without symmetry costs seconds to minutes
    multiplier_error = 1e-15
    mass_error = 5e-9  # an energy's minimum fixes the mass only to about the root of the rounding error

    def __init__(self, problem: Problem, settings: Settings, ranks: Ranks) -> None:
        super().__init__(problem, settings, ranks)
        radial = survey(problem.potential).radial_center is not None and settings.symmetry != "none"
        if problem.dim > MAX_DIM_WITHOUT_SYMMETRY and not radial:
            raise InputError(
                f"Without radial symmetry the dimension is at most {MAX_DIM_WITHOUT_SYMMETRY}, not {problem.dim}.",
                "limit",
            )
        with ranks.jointly():
            self.device = _device(settings.device)

    @own_torch_state()
    def _solve(self, problem: Problem, start: Start) -> Solution:
        """Translations belong to the fibre. In a well the network itself may move the state instead.

        It must where the state spans several wells: that has no rigid position of rest, but is a minimum all the
        same. With its barycentre fixed, it can even pass every check with its mass shared wrongly.
        """
        found = outcome(self._trained, problem, start, free_translations=False)
        if start.in_well and start.sector.translates and (isinstance(found, Failure) or start.spans_wells):
            log.info("Letting the network move the state.")
            moved = outcome(self._trained, problem, start, free_translations=True)
            if isinstance(found, Failure) or (isinstance(moved, Solution) and moved.level < found.level):
                found = moved
        if isinstance(found, Solution):
            return found
        # A Rayleigh quotient below λ is a proof on a radial rule. Training can push one too low on a coarser rule.
        if found.kind is AboveSpectrum and start.sector.radial:
            assert problem.multiplier is not None
            raise above_the_spectrum(problem.multiplier)
        raise found.error()

    @own_torch_state()
    def _coarse_level(self, problem: Problem, start: Start) -> float:
        return self._settled(self._training(problem, start, False), start).iterate.objective

    def _trained(self, problem: Problem, start: Start, free_translations: bool) -> Solution:
        """A nearby solution's own network is trained on if it can be. Otherwise a new one learns the guess."""
        if start.near and not (start.interim or free_translations):
            training = self._training(problem, start, free_translations)
            if carried := carried_on(training, start.near):
                return accepted(*carried, self.settings, training.history)
        training = self._training(problem, start, free_translations)
        return accepted(*training.refine(self._settled(training, start)), self.settings, training.history)

    def _settled(self, training: Training, start: Start) -> Fit:
        assert start.guess is not None
        log.info("Training a %s network", start.sector)
        return training.settle(first_shape(training.group.problem, start), start.guess.multiplier)

    def _training(self, problem: Problem, start: Start, free_translations: bool) -> Training:
        assert start.guess is not None
        drowns = abs(start.mean_potential) * start.guess.width**problem.p > _DROWNING
        group = Group(problem, None, start.sector, free_translations, start.mean_potential * drowns)
        if problem.mass is not None:
            is_pass = wanted_state(problem, self.settings) == "mountain-pass"
            group = replace(group, dilation="maximum" if is_pass else "minimum")
        return Training(group, self.settings.accuracy, self.settings.seed, self.device, self.ranks)


def _device(name: str) -> torch.device:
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

"""The figures of a discrete solution, in the user's units."""

from hybrid.fem.cusp import with_tip
from hybrid.fem.peak import peak_of
from hybrid.fem.refinement import Result
from hybrid.fem.symmetry_breaking import is_saddle
from hybrid.landscape.survey import survey
from hybrid.mesh.assembly import dof_count
from hybrid.problem import Settings
from hybrid.solution import Solution


def solution_of(result: Result, settings: Settings) -> Solution:
    stage = result.stage
    equation, sums, problem = stage.equation, stage.state.sums, stage.equation.problem
    unit, profile = equation.energy_unit, with_tip(stage.profile, problem)
    excess = 0.0 if equation.norm is None else sums.norm - equation.norm
    landscape, slope = survey(problem.potential), result.mass_slope
    if landscape.constant:  # the scaling law, because the mesh's error would decide a critical state's sign
        slope = problem.nonlinearity.scaling.free_rate / (landscape.limit - stage.multiplier)
    size = {
        "cells": equation.space.domain.cell_count,
        "degree": equation.space.degree,
        "dofs": dof_count(equation.space.functions),
    }
    return Solution(
        problem=problem,
        settings=settings,
        profile=profile,
        energy=unit * (sums.energy if problem.mass is None else stage.state.level),
        multiplier=stage.multiplier if problem.multiplier is None else problem.multiplier,
        mass=problem.mass or equation.mass_unit * sums.norm ** (1 / problem.p),
        kinetic=unit * sums.kinetic,
        interaction=unit * sums.interaction,
        peak=peak_of(stage, profile),
        center=tuple(stage.profile.center.tolist()),
        mass_slope=slope,
        translation_saddle=not landscape.constant and is_saddle(stage),
        diagnostics={
            **result.diagnostics.figures,
            "mass_defect": abs(excess) / sums.norm / problem.p,
            **size,
        },
    )

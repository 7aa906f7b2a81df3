"""A plugin for .ci/lower_bounds.py: a test that turns out to need what pip does not provide is skipped."""

import re

import pytest

MISSING = re.compile(r"need DOLFINx|No module named '(basix|dolfinx|gmsh|mpi4py|petsc4py|ufl)'|'mpirun'")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and MISSING.search(report.longreprtext + report.capstderr):
        report.outcome, report.longrepr = "skipped", (str(item.path), 0, "needs DOLFINx or MPI")
    return report

"""The two papers' demos, as far as they are quick."""

import runpy
import sys
from pathlib import Path

import pytest

DEMOS = Path(__file__).parents[2] / "demos"


def rows(text):
    return [line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("|")][2:]


def test_manufactured_residuals_are_at_round_off(tmp_path, capsys):
    runpy.run_path(DEMOS / "normalized_solutions.py")["manufactured"](tmp_path)
    table = rows(capsys.readouterr().out)
    assert len(table) == 3
    for _, _, discrepancy, residual, _, ours, published in table:
        assert max(float(discrepancy), float(residual)) < 1e-13
        assert ours == published
    assert (tmp_path / "figure_2.png").exists()


def test_a_shortened_row_of_the_soliton_tables(tmp_path, capsys, monkeypatch):
    options = [
        "--rows",
        "pinn-lbfgs",
        "--powers",
        "3",
        "--seeds",
        "0",
        "--shorten",
        "2",
        "--out",
        str(tmp_path),
    ]
    monkeypatch.setattr(sys, "argv", ["demo", *options])
    runpy.run_path(DEMOS / "soliton_profiles.py", run_name="__main__")
    ((*_, failed, error, published, _, _, _, _, _),) = rows(capsys.readouterr().out)
    assert (failed, float(published)) == ("0", pytest.approx(7.2e-3))
    assert float(error) < 5e-2
    assert (tmp_path / "shortened_2" / "figure_1.png").exists()

import numpy as np
import pytest

import hybrid
from hybrid import InputError

LINE = hybrid.Problem(dim=1, q=4, mass=3)


def test_every_exported_name_exists():
    assert [name for name in hybrid.__all__ if not hasattr(hybrid, name)] == []


def test_a_start_may_be_a_folder(sech_solution, tmp_path):
    sech_solution.save(tmp_path)
    solution = hybrid.solve(LINE, start=tmp_path)
    assert solution.multiplier == pytest.approx(-((3**2 / 4) ** 2), rel=1e-7)  # m² = 4√−λ
    assert solution.problem == LINE and solution.seconds > 0


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"acuracy": "low"}, "Did you mean 'accuracy'"),
        ({"start": 3}, "start must"),
        ({"comm": 2}, "comm must"),
    ],
)
def test_bad_keywords(keywords, message):
    with pytest.raises(InputError, match=message):
        hybrid.solve(LINE, **keywords)


@pytest.mark.filterwarnings("error")
def test_an_overflow_is_a_refusal_whatever_the_caller_makes_of_warnings():
    with pytest.raises(hybrid.HybridError), np.errstate(all="raise"):
        hybrid.solve(hybrid.Problem(dim=1, q=2.001, multiplier=-100))


def test_a_start_of_another_dimension(shot_well):
    with pytest.raises(InputError, match="same dimension"):
        hybrid.solve(LINE, start=shot_well)


def test_a_path_in_place_of_a_value_names_its_reader():
    with pytest.raises(InputError, match="read_problem"):
        hybrid.solve("well.toml")
    with pytest.raises(InputError, match=r"hybrid\.load"):
        hybrid.verify("out/well")

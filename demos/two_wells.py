"""The main job from Python: solve in two overlapping wells, verify, and draw where the error is.

./run mpirun -n 2 python demos/two_wells.py
"""

from pathlib import Path

from options import draw, parse, say

import hybrid

options = parse(__doc__, "two_wells_error")
problem, _ = hybrid.read_problem(Path(__file__).with_suffix(".toml"))

# Every rank makes the same calls. They share the quadrature nodes and the mesh, and all get the whole result.
solution = hybrid.solve(problem, method="ritz", accuracy=options.accuracy)
report = hybrid.verify(solution, accuracy=options.accuracy)

say(f"energy {solution.energy:.9f}, multiplier {solution.multiplier:.8f}")
say(f"residual between {report.residual_lower:.2e} and {report.residual_upper:.2e}")
say(f"estimated relative error {report.error_l2:.1e}, Morse index {report.morse_index}")
draw(options.picture, solution, "residual", report)

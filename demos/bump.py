"""A state on top of a bump is a solution, but no ground state: it gains by moving in any direction.

./run mpirun -n 2 python demos/bump.py
"""

from options import draw, parse, say

import hybrid

options = parse(__doc__, "bump")
problem = hybrid.Problem(q=4, mass=4.2, potential="1/(1 + x^2 + 2*y^2 + 3*z^2)")
solution = hybrid.solve(problem, accuracy=options.accuracy)
far_away = hybrid.solve(problem.replace(potential="0"))
say(f"energy {solution.energy:.7f} on the bump, {far_away.energy:.7f} far from it")
say(f"translation saddle: {solution.translation_saddle}")

# One negative direction is the collapse that every mountain pass has. The other three are translations.
report = hybrid.verify(solution, accuracy=options.accuracy)
say(f"Morse index {report.morse_index}, growth rate {report.growth_rate:.4f}")
say("\n".join(report.notes))
draw(options.picture, solution)

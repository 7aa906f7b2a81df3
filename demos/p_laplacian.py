"""p ≠ 2 without symmetry has no other reference, so the network and finite elements check each other.

./run mpirun -n 2 python demos/p_laplacian.py
"""

from options import draw, parse, say

import hybrid

options = parse(__doc__, "p_laplacian")
problem = hybrid.Problem(p=1.7, q=3.2, mass=5, potential="-exp(-(x^2 + 2*y^2 + 4*z^2))")

# The finite elements make their own start, so that they owe nothing to the network.
network = hybrid.solve(problem, method="ritz", accuracy=options.accuracy)
elements = hybrid.solve(problem, method="fem", accuracy=options.accuracy)

gaps = hybrid.compare(network, elements)
say(f"energy {network.energy:.7f} by the network, {elements.energy:.7f} by finite elements")
say(
    f"relative differences: energy {gaps.energy:.1e}, multiplier {gaps.multiplier:.1e}, profile {gaps.profile:.1e}"
)
draw(options.picture, network)

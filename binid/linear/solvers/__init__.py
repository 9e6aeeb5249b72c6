"""The solvers behind `minimize_risk`, each of which also bounds what is left to gain."""

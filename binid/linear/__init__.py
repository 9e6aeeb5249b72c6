"""Linear systems: regressors, losses, constraints, risk, its minimisation and LMS."""

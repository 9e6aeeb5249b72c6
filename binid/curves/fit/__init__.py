"""The engine of `fit_curve`, and the questions that a `CurveFit` answers."""

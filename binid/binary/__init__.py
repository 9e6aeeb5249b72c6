from binid.binary._curve import CurveFit, fit_curve
from binid.binary._regression import BinaryFit, fit_binary

__all__ = ["BinaryFit", "CurveFit", "fit_binary", "fit_curve"]

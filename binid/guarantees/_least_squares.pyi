import numpy as np

gaussian_size: np.ufunc
proven_size: np.ufunc

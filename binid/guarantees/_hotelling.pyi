import numpy as np

sample_size: np.ufunc

"""Models fitted to bits. A file's name starts with that of the feature that it serves.

`_curve*` is `fit_curve`, `_regression*` is `fit_binary`, `_self_tuning*` is `SelfTuningRegression`
and `_periodic*` is `fit_periodic`. The last two return the result in `_system`.
"""

from binid.constant._fixed_threshold import cramer_rao, fixed_threshold

__all__ = ["cramer_rao", "fixed_threshold"]

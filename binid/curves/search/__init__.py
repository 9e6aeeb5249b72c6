"""The posterior, the loop and the verdict of `CurveSearch`."""

"""Each job of binid timed beside its peers. Run `python -m bench`."""

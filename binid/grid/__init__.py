"""Finitely many thresholds: which of them is nearest the value."""

from binid.grid._median_elimination import MedianElimination
from binid.grid._ordered_search import OrderedSearch
from binid.grid._selection import Plan, Round, Selection

__all__ = ["MedianElimination", "OrderedSearch", "Plan", "Round", "Selection"]

"""Identify values and linear systems from one-bit observations."""

from binid._cpu import instruction_set, instruction_sets, use_instruction_set
from binid._include import get_include
from binid._results import Estimate, History
from binid._status import Status
from binid.binary import *
from binid.binary._dynamic import *
from binid.constant import *
from binid.constant._robbins_monro import RobbinsMonro
from binid.constant._self_tuning import SelfTuning, estimate
from binid.grid import *
from binid.linear import *
from binid.sensors import *

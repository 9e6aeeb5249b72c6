"""From a user's `rng` (SPEC 7) to the keys of counter-based random streams."""

import zlib
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

Seed: TypeAlias = (
    "int | np.integer | Sequence[int] | np.random.SeedSequence | np.random.BitGenerator"
    " | np.random.Generator | None"
)


def draw_key(rng: Seed, purpose: str) -> int:
    """A 53-bit key, which a double holds exactly. One seed gives each `purpose` its own key."""
    try:
        generator = np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        message = f"rng must be None, a non-negative seed or a Generator; got {rng!r}"
        raise type(error)(message) from None
    salt = zlib.crc32(purpose.encode()) * 0x9E3779B97F4A7C15
    return (int(generator.integers(2**53)) ^ salt) % 2**53

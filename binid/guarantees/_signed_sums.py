"""The sums of a least-squares fit over blocks of rows, with a random sign for each block."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from binid._core.ranges import BLOCK, blocks
from binid._core.types import FloatArray
from binid._core.workers import map_in_waves, map_tasks
from binid._stats.whitening import LARGEST, SMALLEST, TallMatrix, Whitening, find_whitening
from binid.linear._dataset import Dataset
from binid.linear._products import plain_gram

# The relative error allowed in the square of a sum.
ROUNDING = 1e-6
# Whitening after the sums spares a pass, but squares the condition number. Up to this one its
# errors stay well below `ROUNDING`.
_MOST_CONDITION = 1e4
# The normal equations are refined until a step is this small beside the signed scores.
_REFINED, _MOST_PASSES = 1e-3, 3
# Blocks whose signs are applied in one product: more are quicker, and take more memory.
_BLOCKS_AT_ONCE = 64

T = TypeVar("T")


class Signs:
    """A sign for each block in each draw. Draw 0 leaves them all positive."""

    def __init__(self, draws: int, key: int, threads: int = 1) -> None:
        self.draws, self.threads, self._bits = draws, threads, np.random.PCG64(key)
        # Ties go to the draw that is later in this random order.
        self.order = self._bits.random_raw(draws)
        self._start = self._bits.state

    def sums(self, terms: Iterator[FloatArray]) -> FloatArray:
        """Each draw's sum of the `terms`, which come a few blocks at a time, one in each row."""
        self._bits.state = self._start
        waiting: list[FloatArray] = []
        total, count = None, 0
        for term in terms:
            if count >= _BLOCKS_AT_ONCE:
                total, waiting, count = self._add(waiting, total), [], 0
            waiting.append(term)
            count += len(term)
        return self._add(waiting, total)

    def _add(self, terms: list[FloatArray], total: FloatArray | None) -> FloatArray:
        words = self._bits.random_raw((sum(map(len, terms)), -(-self.draws // 64)))
        bits = np.unpackbits(words.view(np.uint8), axis=1, count=self.draws).view(np.int8)
        bits[:, 0] = 0
        signs, width = (-bits | 1).astype(float).T, terms[0].shape[1]
        sums = np.zeros((self.draws, width)) if total is None else total

        def add(start: int, stop: int) -> None:
            sums[:, start:stop] += signs @ np.concatenate([term[:, start:stop] for term in terms])

        # With many weights, short steps spare memory and let Ctrl-C in.
        map_tasks(add, blocks(0, width, 4 * BLOCK // _BLOCKS_AT_ONCE), self.threads)
        return sums


class BlockedRows(TallMatrix):
    """The rows of X that count, in blocks, and Z, which is X whitened.

    Attributes
    ----------
    targets
        Columns to regress on X, one in each row, padded with zeros to whole blocks.
    whitening
        From X to Z.
    grams
        Zᵀ diag(signs) Z for each draw.
    fits
        Zᵀ target for each target: least squares, by the normal equations.
    """

    def __init__(self, data: Dataset, targets: FloatArray, block: int, signs: Signs) -> None:
        self.count, self.dim, self.block = data.count, data.X.dim, block
        self._data, self.targets, self._signs = data, targets, signs
        self._index = None if data.kept is None else data.index()
        # If X is ill-conditioned, the rows that are summed are X @ this, in a second pass.
        self._change: FloatArray | None = None
        self.whitening = first = last = find_whitening(self)
        if not first.rank:
            raise ValueError("X must have an entry other than 0")
        usable = all(SMALLEST < norm < LARGEST for norm in first.norms.tolist())
        if not usable or first.rank < self.dim or first.condition > _MOST_CONDITION:
            self._change, self.dim = first.inverse, first.rank
            last = find_whitening(self)
            both = Whitening(last.factor @ first.factor, first.norms, first.condition, last.error)
            both.inverse, both.free = first.inverse @ last.inverse, first.free
            self.whitening = both
        inverse = self._inverse = np.ascontiguousarray(last.inverse)
        self.fits = self._products @ inverse

        def whiten(start: int, stop: int) -> None:
            grams = self.grams[start:stop]
            halfway = (grams.reshape(-1, self.dim) @ inverse).reshape(grams.shape)
            np.matmul(inverse.T.copy(), halfway, out=grams)

        map_tasks(whiten, blocks(0, signs.draws, BLOCK // self.dim**2), signs.threads)

    def blocks(self) -> Iterator[FloatArray]:
        for start, stop in blocks(0, self.count, BLOCK // self.dim):
            yield self._changed(self._read(start, stop))

    def require_usable(self) -> None:
        self._data.require_finite()

    def gram(self) -> FloatArray:
        """The same pass finds the signed Gram matrices, and the targets' products."""
        self._products = np.zeros((len(self.targets), self.dim))

        def of_tile(place: slice, _: FloatArray, rows: FloatArray) -> tuple[FloatArray, FloatArray]:
            grams = list(map(plain_gram, rows.reshape(-1, self.block, self.dim)))
            return self.targets[:, place].dot(rows), np.concatenate(grams).reshape(len(grams), -1)

        def block_grams() -> Iterator[FloatArray]:
            for products, grams in self._map(of_tile):
                self._products += products
                yield grams

        self.grams = self._signs.sums(block_grams()).reshape(-1, self.dim, self.dim)
        gram: FloatArray = self.grams[0].copy()
        return gram

    def solve(self) -> tuple[FloatArray, FloatArray]:
        """The weights that fit the first target, which becomes its residual, and signed scores."""
        step = self.fits[0]
        coef = self.whitening.inverse @ step
        for _ in range(_MOST_PASSES):
            scores = self.subtract(self.targets[0], step)
            step = scores[0]
            coef, scores = coef + self.whitening.inverse @ step, scores - self.grams @ step
            if step @ step <= _REFINED**2 * np.vecdot(scores, scores).max():
                break
        return coef, scores

    def subtract(self, target: FloatArray, fit: FloatArray) -> FloatArray:
        """Takes Z @ `fit` from a `target`, and returns Zᵀ diag(signs) target for each draw."""
        # From X itself, so that the next pass mends what rounding did to these weights.
        coef = self.whitening.inverse @ fit

        def block_scores(place: slice, given: FloatArray, rows: FloatArray) -> FloatArray:
            target[place] -= given @ coef
            return self._block_sums(target[None, place], rows)[:, 0]

        return self._signs.sums(self._map(block_scores)) @ self._inverse

    def sample(self, skip: int) -> FloatArray:
        """Z[::skip]."""
        X = self._data.X
        index = np.arange(X.first, X.samples, skip) if self._index is None else self._index[::skip]
        return self._changed(X.take(index)) @ self._inverse

    def shifted_scores(self, shifts: list[int], multiple: int) -> Iterator[FloatArray]:
        """Each block's Zᵀr as (blocks, shifts, rank), r being the first target rotated by a shift.

        All but the last of these arrays hold a whole `multiple` of blocks.
        """

        def of_tile(place: slice, _: FloatArray, rows: FloatArray) -> FloatArray:
            index = np.add.outer(shifts, np.arange(place.start, place.stop)) % self.count
            return self._block_sums(self.targets[0][index], rows) @ self._inverse

        return self._map(of_tile, multiple)

    def _block_sums(self, weights: FloatArray, rows: FloatArray) -> FloatArray:
        by_block = weights.reshape(len(weights), -1, self.block).swapaxes(0, 1)
        return by_block @ rows.reshape(-1, self.block, self.dim)

    def _read(self, start: int, stop: int) -> FloatArray:
        X = self._data.X
        if self._index is not None:
            return X.take(self._index[start:stop])
        if X.taps or X.intercept:
            return X.block(X.first + start, X.first + stop)
        return np.ascontiguousarray(X.inputs.array[start:stop], float).reshape(-1, X.dim)

    def _changed(self, rows: FloatArray) -> FloatArray:
        return rows if self._change is None else rows @ self._change

    def _map(
        self, function: Callable[[slice, FloatArray, FloatArray], T], multiple: int = 1
    ) -> Iterator[T]:
        """`function` of whole blocks: their place, and their rows as given and as summed."""
        block = self.block
        per_block = max(self.dim * max(block, self.dim), self._signs.draws)
        at_once = max(2 * BLOCK // (per_block * multiple), 1) * multiple

        def task(start: int, stop: int) -> T:
            rows = self._read(start, min(stop, self.count))
            if stop > self.count:
                rows = np.concatenate([rows, np.zeros((stop - self.count, rows.shape[1]))])
            return function(slice(start, stop), rows, self._changed(rows))

        tiles, threads = blocks(0, self.targets.shape[1], at_once * block), self._signs.threads
        return map_in_waves(task, tiles, threads, _BLOCKS_AT_ONCE // threads)

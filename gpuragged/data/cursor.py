"""Reads a stream at one's own pace, for the stages that have several inputs."""

from __future__ import annotations

from collections.abc import Iterable

from gpuragged.data.blocks import Block
from gpuragged.data.errors import Failure
from gpuragged.data.graph import Piece


class Cursor:
    def __init__(self, source: Iterable[Piece]) -> None:
        self._stream = iter(source)
        self._piece: Piece | None = None
        self._start = 0
        self.ready = 0  # elements at hand, which `take` gives without asking upstream
        self.ended = False

    def fill(self) -> None:
        """Afterwards there are elements at hand, or a failure, or the stream has ended."""
        if self._piece is None and not self.ended:
            self._piece, self._start = next(self._stream, None), 0
            self.ended = self._piece is None
            self.ready = 0 if self._piece is None or isinstance(self._piece, Failure) else len(self._piece)

    @property
    def failure(self) -> Failure | None:
        return self._piece if isinstance(self._piece, Failure) else None

    def pass_failure(self) -> Failure:
        failure, self._piece = self._piece, None
        assert isinstance(failure, Failure)
        return failure

    def take(self, count: int) -> Block:
        assert self._piece is not None and not isinstance(self._piece, Failure)
        block = self._piece.window(self._start, self._start + count)
        self._start += count
        self.ready -= count
        if self.ready == 0:
            self._piece = None
        return block

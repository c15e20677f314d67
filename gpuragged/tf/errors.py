"""`tf.errors`, for `except` clauses: each name stands for the Python errors that gpuragged raises instead."""

import functools

from gpuragged.tf._defaults import not_covered

InvalidArgumentError = (ValueError, IndexError, TypeError)
NotFoundError = FileNotFoundError
OutOfRangeError = StopIteration
ResourceExhaustedError = MemoryError
UnimplementedError = NotImplementedError
OpError = (*InvalidArgumentError, NotFoundError, OutOfRangeError, ResourceExhaustedError, UnimplementedError)

__getattr__ = functools.partial(not_covered, __name__)

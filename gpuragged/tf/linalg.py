"""`tf.linalg`."""

import functools

import gpuragged as gr
from gpuragged.tf._defaults import not_covered, op
from gpuragged.tf.math import l2_normalize as l2_normalize

matmul = op(gr.matmul)

__getattr__ = functools.partial(not_covered, __name__)

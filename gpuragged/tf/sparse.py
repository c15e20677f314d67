"""`tf.sparse`."""

import functools

import gpuragged as gr
from gpuragged.tf import _spellings
from gpuragged.tf._defaults import not_covered, tensor_class

SparseTensor = tensor_class(gr.SparseTensor, __name__)
from_dense = _spellings.from_dense
to_dense = _spellings.to_dense

__getattr__ = functools.partial(not_covered, __name__)

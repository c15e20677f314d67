"""`tf.experimental`."""

import functools

import gpuragged as gr
from gpuragged.tf._defaults import not_covered, tensor_class

DynamicRaggedShape = tensor_class(gr.DynamicRaggedShape, __name__)
RowPartition = tensor_class(gr.RowPartition, __name__)
StructuredTensor = tensor_class(gr.StructuredTensor, __name__)

__getattr__ = functools.partial(not_covered, __name__)

"""gpuragged under TensorFlow's paths, with its default dtypes. See docs/tensorflow.md.

>>> from gpuragged import tf
>>> tf.reduce_mean(tf.ragged.constant([[1.0, 2.0], [4.0]]), axis=1)
array([1.5, 4. ], dtype=float32)
"""

import builtins
import importlib
from typing import Any

import gpuragged as gr
from gpuragged.tensor import Shape
from gpuragged.tf import _spellings
from gpuragged.tf import bitwise as bitwise
from gpuragged.tf import config as config
from gpuragged.tf import dtypes as dtypes
from gpuragged.tf import errors as errors
from gpuragged.tf import experimental as experimental
from gpuragged.tf import linalg as linalg
from gpuragged.tf import math as math
from gpuragged.tf import nest as nest
from gpuragged.tf import nn as nn
from gpuragged.tf import ragged as ragged
from gpuragged.tf import random as random
from gpuragged.tf import sparse as sparse
from gpuragged.tf import strings as strings
from gpuragged.tf._defaults import creator, not_covered, op, tensor_class
from gpuragged.tf._defaults import device as device
from gpuragged.tf.dtypes import DType as DType
from gpuragged.tf.dtypes import as_dtype as as_dtype
from gpuragged.tf.dtypes import bfloat16 as bfloat16
from gpuragged.tf.dtypes import bool as bool
from gpuragged.tf.dtypes import cast as cast
from gpuragged.tf.dtypes import complex64 as complex64
from gpuragged.tf.dtypes import complex128 as complex128
from gpuragged.tf.dtypes import double as double
from gpuragged.tf.dtypes import float16 as float16
from gpuragged.tf.dtypes import float32 as float32
from gpuragged.tf.dtypes import float64 as float64
from gpuragged.tf.dtypes import half as half
from gpuragged.tf.dtypes import int8 as int8
from gpuragged.tf.dtypes import int16 as int16
from gpuragged.tf.dtypes import int32 as int32
from gpuragged.tf.dtypes import int64 as int64
from gpuragged.tf.dtypes import saturate_cast as saturate_cast
from gpuragged.tf.dtypes import string as string
from gpuragged.tf.dtypes import uint8 as uint8
from gpuragged.tf.dtypes import uint16 as uint16
from gpuragged.tf.dtypes import uint32 as uint32
from gpuragged.tf.dtypes import uint64 as uint64
from gpuragged.tf.linalg import matmul as matmul
from gpuragged.tf.math import abs as abs
from gpuragged.tf.math import acos as acos
from gpuragged.tf.math import acosh as acosh
from gpuragged.tf.math import add as add
from gpuragged.tf.math import add_n as add_n
from gpuragged.tf.math import argmax as argmax
from gpuragged.tf.math import argmin as argmin
from gpuragged.tf.math import asin as asin
from gpuragged.tf.math import asinh as asinh
from gpuragged.tf.math import atan as atan
from gpuragged.tf.math import atan2 as atan2
from gpuragged.tf.math import atanh as atanh
from gpuragged.tf.math import cos as cos
from gpuragged.tf.math import cosh as cosh
from gpuragged.tf.math import cumsum as cumsum
from gpuragged.tf.math import divide as divide
from gpuragged.tf.math import equal as equal
from gpuragged.tf.math import exp as exp
from gpuragged.tf.math import floor as floor
from gpuragged.tf.math import greater as greater
from gpuragged.tf.math import greater_equal as greater_equal
from gpuragged.tf.math import less as less
from gpuragged.tf.math import less_equal as less_equal
from gpuragged.tf.math import logical_and as logical_and
from gpuragged.tf.math import logical_not as logical_not
from gpuragged.tf.math import logical_or as logical_or
from gpuragged.tf.math import maximum as maximum
from gpuragged.tf.math import minimum as minimum
from gpuragged.tf.math import multiply as multiply
from gpuragged.tf.math import negative as negative
from gpuragged.tf.math import not_equal as not_equal
from gpuragged.tf.math import pow as pow
from gpuragged.tf.math import reduce_all as reduce_all
from gpuragged.tf.math import reduce_any as reduce_any
from gpuragged.tf.math import reduce_logsumexp as reduce_logsumexp
from gpuragged.tf.math import reduce_max as reduce_max
from gpuragged.tf.math import reduce_mean as reduce_mean
from gpuragged.tf.math import reduce_min as reduce_min
from gpuragged.tf.math import reduce_prod as reduce_prod
from gpuragged.tf.math import reduce_sum as reduce_sum
from gpuragged.tf.math import round as round
from gpuragged.tf.math import scalar_mul as scalar_mul
from gpuragged.tf.math import sigmoid as sigmoid
from gpuragged.tf.math import sign as sign
from gpuragged.tf.math import sin as sin
from gpuragged.tf.math import sinh as sinh
from gpuragged.tf.math import sqrt as sqrt
from gpuragged.tf.math import square as square
from gpuragged.tf.math import subtract as subtract
from gpuragged.tf.math import tan as tan
from gpuragged.tf.math import tanh as tanh
from gpuragged.tf.math import truediv as truediv
from gpuragged.tf.sparse import SparseTensor as SparseTensor

RaggedTensor = tensor_class(gr.RaggedTensor, __name__)
RaggedTensorSpec, TensorSpec, TensorShape = gr.RaggedTensorSpec, gr.TensorSpec, Shape
newaxis = None
print = builtins.print

fill = creator(gr.fill)
ones = creator(gr.ones)
range = creator(gr.dense_range)
zeros = creator(gr.zeros)

bitcast = op(gr.bitcast)
boolean_mask = op(gr.flat_boolean_mask)
broadcast_dynamic_shape = op(gr.broadcast_dynamic_shape)
broadcast_to = op(gr.broadcast_to)
clip_by_value = op(gr.clip_by_value)
concat = op(gr.concat)
dynamic_partition = op(gr.dynamic_partition)
expand_dims = op(gr.expand_dims)
gather = op(gr.gather)
gather_nd = op(gr.gather_nd)
map_fn = op(gr.map_fn)
one_hot = op(gr.one_hot)
ones_like = op(gr.ones_like)
rank = op(gr.rank)
realdiv = op(gr.realdiv)
reshape = op(gr.reshape)
reverse = op(gr.reverse)
sequence_mask = op(gr.sequence_mask)
shape = op(gr.shape)
size = op(gr.size)
split = op(gr.split)
squeeze = op(gr.squeeze)
stack = op(gr.dense_stack)
tile = op(gr.tile)
truncatediv = op(gr.truncatediv)
truncatemod = op(gr.truncatemod)
where = op(gr.where)
zeros_like = op(gr.zeros_like)

Tensor = _spellings.Tensor
argsort = _spellings.argsort
cond = _spellings.cond
constant = _spellings.constant
convert_to_tensor = _spellings.convert_to_tensor
function = _spellings.function
identity = _spellings.identity
is_tensor = _spellings.is_tensor
repeat = _spellings.repeat
sort = _spellings.sort
transpose = _spellings.transpose
unstack = _spellings.unstack


def __getattr__(name: str) -> Any:
    return importlib.import_module(f"{__name__}.data") if name == "data" else not_covered(__name__, name)

"""`tf.bitwise`."""

import functools

import gpuragged as gr
from gpuragged.tf._defaults import not_covered, op

bitwise_and = op(gr.bitwise_and)
bitwise_or = op(gr.bitwise_or)
bitwise_xor = op(gr.bitwise_xor)
invert = op(gr.invert)
left_shift = op(gr.left_shift)
right_shift = op(gr.right_shift)

__getattr__ = functools.partial(not_covered, __name__)

"""`tf.strings`."""

import functools

import gpuragged as gr
from gpuragged.tf import _spellings
from gpuragged.tf._defaults import not_covered, op

length = _spellings.length
split = op(gr.strings.split)
to_number = op(gr.strings.to_number)

__getattr__ = functools.partial(not_covered, __name__)

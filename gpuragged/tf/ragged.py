"""`tf.ragged`."""

import functools

import gpuragged as gr
from gpuragged.tf._defaults import creator, not_covered, op

constant = creator(gr.constant)
range = creator(gr.range)
boolean_mask = op(gr.boolean_mask)
map_flat_values = op(gr.map_flat_values)
row_splits_to_segment_ids = op(gr.row_splits_to_segment_ids)
segment_ids_to_row_splits = op(gr.segment_ids_to_row_splits)
stack = op(gr.stack)
stack_dynamic_partitions = op(gr.stack_dynamic_partitions)

__getattr__ = functools.partial(not_covered, __name__)

"""`tf.nn`."""

import functools

import gpuragged as gr
from gpuragged.tf import _spellings
from gpuragged.tf._defaults import not_covered, op
from gpuragged.tf.math import l2_normalize as l2_normalize
from gpuragged.tf.math import log_softmax as log_softmax
from gpuragged.tf.math import sigmoid as sigmoid
from gpuragged.tf.math import softmax as softmax
from gpuragged.tf.math import softplus as softplus
from gpuragged.tf.math import softsign as softsign
from gpuragged.tf.math import tanh as tanh
from gpuragged.tf.math import top_k as top_k
from gpuragged.tf.random import dropout as dropout

elu = op(gr.elu)
gelu = op(gr.gelu)
leaky_relu = op(gr.leaky_relu)
relu = op(gr.relu)
relu6 = op(gr.relu6)
selu = op(gr.selu)
sigmoid_cross_entropy_with_logits = op(gr.sigmoid_cross_entropy_with_logits)
silu = op(gr.silu)
swish = op(gr.swish)

embedding_lookup = _spellings.embedding_lookup

__getattr__ = functools.partial(not_covered, __name__)

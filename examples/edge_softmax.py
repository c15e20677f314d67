"""Graph attention: a softmax over each node's edges, and the weighted sum of its neighbours' features.

Pass a Parquet file and the name of its column of neighbour lists, or nothing for a made-up graph.
"""

import sys

import numpy as np

import gpuragged as gr

rng, device = np.random.default_rng(0), gr.best_device()
if len(sys.argv) > 2:
    neighbours = gr.read_parquet(sys.argv[1])[sys.argv[2]].to(device)
else:
    neighbours = gr.constant([rng.integers(0, 400, degree) for degree in rng.poisson(4, 400)]).to(device)
features = gr.to_device(rng.standard_normal((len(neighbours), 8), np.float32), device)
as_source, as_target = features[:, 0], features[:, 1]


def attention(row, own_score):
    score = own_score + gr.gather(as_source, row)
    return gr.softmax(np.maximum(score, 0.2 * score))


weights = gr.map_rows(attention, neighbours, as_target)
updated = gr.embedding_bag(features, neighbours, weights=weights)
total = float(weights.values.sum())
print(f"{len(weights.values)} edges; the weights sum to {total:.0f}; features {updated.shape}")

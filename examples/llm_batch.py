"""Documents of tokens to a packed training batch, and to a left-padded batch for generation."""

import numpy as np

import gpuragged as gr

END, IGNORE, CONTEXT = 2, -100, 128

rng = np.random.default_rng(0)
documents = gr.constant([rng.integers(3, 50_000, length) for length in rng.integers(1, 200, 64)])
documents = documents.to(gr.best_device())

tokens = gr.concat([documents, [[END]] * len(documents)], axis=1)
labels = gr.shift(tokens, -1, fill=IGNORE)
batch = gr.pack((tokens, labels), CONTEXT, overflow="split", value=(0, IGNORE))
print(
    f"{len(batch.segment_ids)} bins, {batch.fill_rate:.1%} full; "
    f"the longest segment has {batch.max_seqlen} tokens"
)

prompts = gr.pad(documents, 32, side="left", truncate="left")
attention = gr.sequence_mask(documents, 32, side="left")
print(f"prompts {prompts.shape}, with {int(attention.sum())} real tokens")

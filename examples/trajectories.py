"""A batch of trajectories of different lengths, through a policy that knows only a batch of steps."""

import numpy as np

import gpuragged as gr

OBSERVATION_SIZE, ACTIONS = 4, 3
device, rng = gr.best_device(), np.random.default_rng(0)

lengths = rng.integers(1, 200, size=64)
steps = int(lengths.sum())
rows = gr.RowPartition.from_row_lengths(lengths).to(device)
trajectories = {
    "observation": gr.RaggedTensor.from_row_partition(
        gr.to_device(rng.normal(size=(steps, OBSERVATION_SIZE)).astype(np.float32), device), rows
    ),
    "reward": gr.RaggedTensor.from_row_partition(gr.to_device(rng.random(steps, np.float32), device), rows),
}
specs = {
    "observation": gr.TensorSpec([OBSERVATION_SIZE], np.float32),
    "reward": gr.TensorSpec([], np.float32),
}
weights = gr.to_device(rng.normal(size=(OBSERVATION_SIZE, ACTIONS)).astype(np.float32), device)


def policy(batch):
    """Takes [steps, ...] arrays, as a network does."""
    probabilities = gr.softmax(batch["observation"] @ weights)
    return {"action": probabilities.argmax(axis=1), "confidence": probabilities.max(axis=1)}


# Neither call copies a value, and nothing is padded.
flat, batch_shape = gr.flatten_multi_batched_nested_tensors(trajectories, specs)
decisions = gr.unflatten_multi_batched_nested_tensors(policy(flat), batch_shape)

# With the rows back, a function of one trajectory runs on all of them as one kernel.
scores = gr.map_fn(
    lambda episode: (episode["reward"] * episode["confidence"]).mean(),
    {"reward": trajectories["reward"], "confidence": decisions["confidence"]},
)

print(f"{len(lengths)} trajectories of {steps} steps in all, on {device}")
print("actions:", decisions["action"])
print(f"best trajectory: {int(scores.argmax())}, with a score of {float(scores.max()):.3f}")

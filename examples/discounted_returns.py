"""Episodes of rewards to normalised discounted returns, in one kernel."""

import numpy as np

import gpuragged as gr

DISCOUNT = 0.99

rng = np.random.default_rng(0)
rewards = gr.constant([rng.random(steps, np.float32) for steps in rng.integers(2, 300, 40)])


def advantages(episode):
    returns = gr.linear_scan(episode, DISCOUNT, reverse=True)
    return (returns - returns.mean()) / (returns.std() + 1e-8)


normalised = gr.map_rows(advantages, rewards.to(gr.best_device()))
print(f"{len(normalised)} episodes; the largest advantage is {float(gr.reduce_max(normalised)):.2f}")

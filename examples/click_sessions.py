"""A flat click log to each user's sessions, recent distinct items and pooled embedding."""

import numpy as np

import gpuragged as gr

GAP = 30 * 60  # seconds of silence that end a session

rng, device = np.random.default_rng(0), gr.best_device()
user, item, time = (gr.to_device(rng.integers(0, high, 2_000), device) for high in (50, 300, 86_400))
table = gr.to_device(rng.standard_normal((300, 16), np.float32), device)

users, (items, times) = gr.group_by(user, (item, time), order_by=time)
sessions = gr.split_rows(items, gr.diff(times) > GAP)
recent = gr.unique(items[:, ::-1])[:, :10]
profiles = gr.embedding_bag(table, recent, mode="mean")
print(f"{len(users)} users, {len(sessions.values)} sessions, profiles {profiles.shape}")

"""From a click-log CSV to padded batches of user histories, on the best device.

    python examples/click_log.py [FILE ...]

A file has the columns `event`, `user`, `country`, `history` (item ids, as in 3|17|42) and `clicked`.
With no file, the script makes a small log with a repeated event and a damaged line.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import gpuragged as gr
from gpuragged.data import read_csv

RECENT_ITEMS = 8
COUNTRY_BUCKETS = 64


def make_log(path, events=5000):
    random = np.random.default_rng(0)
    lines = ["event,user,country,history,clicked"]
    for event in range(events):
        history = "|".join(map(str, random.integers(1, 10_000, random.geometric(0.2) - 1)))
        country = random.choice(["de", "jp", "br"])
        lines.append(f"{event},{random.integers(500)},{country},{history},{random.integers(2)}")
    lines[100:100] = [lines[99], "77,cut short"]
    path.write_text("\n".join(lines) + "\n")
    return path


def features(batch):
    history = gr.strings.to_number(gr.strings.split(batch["history"], "|", skip_empty=True), np.int64)
    return {
        "user": batch["user"],
        "country": gr.strings.hash_bucket(batch["country"], COUNTRY_BUCKETS),
        "history": history[:, -RECENT_ITEMS:],
        "clicked": batch["clicked"],
    }


def main(files):
    batches = (
        read_csv(files, ["event", "user", "country", "history", "clicked"], types={"history": str})
        .ignore_errors()
        .unique(key="event")
        .shuffle(100_000, seed=0)
        .batch(1024)
        .map(features)
        .prefetch_to_device(gr.best_device())
    )
    events = 0
    for batch in batches:
        # Padding comes last, so that only real items cross to the device.
        padded = batch["history"].to_tensor(default_value=0, shape=[None, RECENT_ITEMS])
        if not events:
            print(f"histories of shape {padded.shape} on {batch['history'].device}:\n{padded[:3]}")
        events += len(padded)
    print(f"{events} events; {batches.dropped.count} bad record(s) dropped")
    for cause in batches.dropped.causes:
        print(" ", cause)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1:] or [make_log(Path(folder, "clicks.csv"))])

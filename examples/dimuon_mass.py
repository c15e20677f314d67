"""The invariant mass of each pair of opposite muons.

Pass a Parquet file with a list column for each of pt, eta, phi and charge, or nothing for made-up events.
"""

import sys

import numpy as np

import gpuragged as gr


def made_up_events(count=500):
    rng = np.random.default_rng(0)
    rows = gr.RowPartition.from_row_lengths(rng.poisson(2.4, count))
    size = rows.nvals()
    fields = {
        "pt": rng.exponential(30, size),
        "eta": rng.normal(0, 1.2, size),
        "phi": rng.uniform(-np.pi, np.pi, size),
        "charge": rng.choice([-1, 1], size),
    }
    return {name: gr.RaggedTensor.from_row_partition(values, rows) for name, values in fields.items()}


def mass(a, b):
    return np.sqrt(2 * a["pt"] * b["pt"] * (np.cosh(a["eta"] - b["eta"]) - np.cos(a["phi"] - b["phi"])))


events = gr.read_parquet(sys.argv[1]) if len(sys.argv) > 1 else made_up_events()
fields = {name: events[name] for name in ("pt", "eta", "phi", "charge")}
muons = gr.StructuredTensor.from_fields_and_rank(fields, 2).to(gr.best_device())

good = muons[(muons["pt"] > 20) & (abs(muons["eta"]) < 2.4)]
first, second = gr.combinations(good, 2)
masses = gr.map_rows(mass, first, second)[first["charge"] != second["charge"]]
median = float(gr.median(masses.values))
print(f"{len(masses.values)} pairs in {len(muons)} events; median mass {median:.1f} GeV")

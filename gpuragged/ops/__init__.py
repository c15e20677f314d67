"""Each public operation, written once on the primitives, by topic."""

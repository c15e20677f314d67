// The tree that combines a group of more than FAN_IN runs. A node of level 1 stands for FAN_IN runs, one of
// level 2 for FAN_IN such nodes, and the root writes the result. A tree begins at its group's first run, so
// floats are summed pairwise, in an order that no other group affects.
//
// A node stores results only as far as its second longest run reaches, and refers to its longest run for the
// rest. So a giant run among short ones is read once, by the root.
//
// Set by columns.py: FAN_IN_BITS.
#include "common.cuh"

constexpr int FAN_IN = 1 << FAN_IN_BITS;

struct Partition {
  const i64* splits;  // null where every row has `uniform` items
  i64 uniform, rows;

  DEVICE i64 split(i64 row) const { return splits ? splits[row] : row * uniform; }
};

struct Node {
  i64 start, length;  // of its longest run
  i64 stored;         // the positions whose results it holds
  i64 runs;
  i64 first_child;    // a run at level 1, and otherwise a node
  i64 children;
  i64 destination;    // a root's first item in the output, or -1
};

// A level has a slot for every 2^shift runs, so a group's nodes have a place that takes no counting to find:
// from the slot of its first run on. A group with nodes at this level has at least 2^shift runs for each.
DEVICE int slot_shift(int level) { return greater(FAN_IN_BITS - 1, FAN_IN_BITS * (level - 1)); }

// Describes the nodes of a level, and gives the number of positions that each slot computes. All levels lie in
// `all_nodes`: this one from `first_node` on, and the one below from `first_lower_node`.
extern "C" __global__ void __launch_bounds__(THREADS)
plan_level(const i64* __restrict__ starts, const i64* __restrict__ stops,
           const i64* __restrict__ group_splits, i64 group_size, i64 group_count,
           const i64* __restrict__ target_splits, i64 target_length, i64 level,
           void* all_nodes, i64 first_lower_node, i64 first_node, i64 slots, i64* __restrict__ work) {
  Node* nodes = static_cast<Node*>(all_nodes);
  const Partition groups = {group_splits, group_size, group_count};
  const Partition target = {target_splits, target_length, group_count};
  i64 slot = global_thread();
  if (slot >= slots) return;
  int shift = slot_shift(level), child_bits = FAN_IN_BITS * (level - 1);  // a child has 2^child_bits runs
  i64 group = first_where<i64>(0, groups.rows - 1, [&](i64 row) { return groups.split(row + 1) >> shift > slot; });
  i64 first_run = groups.split(group), runs = groups.split(group + 1) - first_run;
  i64 all_children = (runs + (1ll << child_bits) - 1) >> child_bits;
  i64 skipped = (slot - (first_run >> shift)) * FAN_IN;
  if (runs <= FAN_IN || all_children == 1 || skipped >= all_children) {
    work[slot] = 0;
    return;
  }

  Node node = {};
  node.first_child = (level == 1 ? first_run : first_lower_node + (first_run >> slot_shift(level - 1))) + skipped;
  node.runs = lesser(runs - (skipped << child_bits), i64(FAN_IN) << child_bits);
  node.children = lesser<i64>(all_children - skipped, FAN_IN);
  for (i64 index = node.first_child; index < node.first_child + node.children; index++) {
    Node child = level == 1 ? Node{starts[index], stops[index] - starts[index]} : nodes[index];
    node.stored = greater(node.stored, greater(child.stored, lesser(child.length, node.length)));
    if (child.length > node.length) node.start = child.start, node.length = child.length;
  }
  bool root = all_children <= FAN_IN;
  node.destination = root ? target.split(group) : -1;
  nodes[first_node + slot] = node;
  work[slot] = root ? target.split(group + 1) - node.destination : node.stored;
}

"""The segmented map: a function of one row is traced to typed nodes, lowered to stages and run."""

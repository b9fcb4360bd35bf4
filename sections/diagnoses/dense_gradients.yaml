id: dense_gradients
title: Whole embedding tables are updated for a few rows
work:
  - {when: on_tables > 0.5}
when: trains
# Sparse gradients still have to be gathered and added.
remains: 1 - 0.9 * on_tables
evidence: Clearing and applying gradients as large as the tables takes {gpu_share} of the GPU time
advice: Make the tables with nn.Embedding(..., sparse=True), and train them with SGD, Adagrad or SparseAdam.

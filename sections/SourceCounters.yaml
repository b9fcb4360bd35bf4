id: SourceCounters
title: Source counters
description: Branches, and with --page source the stalls and instructions of each source line, which take two more passes.
sets: [full]
source: true
rows:
  - {label: Warp instructions, metric: smsp__inst_executed.sum}
  - {label: Branches, metric: smsp__inst_executed_op_branch.sum}
  - {label: Divergent branch targets, metric: smsp__sass_branch_targets_threads_divergent.sum}
  - {label: Branches that whole warps take, metric: smsp__sass_average_branch_targets_threads_uniform.pct}

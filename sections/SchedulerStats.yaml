id: SchedulerStats
title: Schedulers
description: Each of an SM's four schedulers issues one instruction a cycle, if any of its warps is ready.
sets: [detailed, full]
rows:
  - {label: Active warps, metric: smsp__warps_active.avg.per_cycle_active, help: Warps that a scheduler holds.}
  - {label: Ready warps, metric: smsp__warps_eligible.avg.per_cycle_active, help: Warps that could issue.}
  - {name: issue_active, label: Cycles that issue, metric: smsp__issue_active.avg.pct_of_peak_sustained_active}
  - {name: issue_idle, label: Cycles with no ready warp, unit: "%", formula: 100 - issue_active}

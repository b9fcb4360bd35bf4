# What the gains of findings are made of. Each is a share of the launch's present time, in percent.
# A cured kernel is taken to need the sum of its shortest launch, its arithmetic and its memory traffic.
- {name: shortest_launch, unit: "%", formula: 100 * 2000 / duration, help: No launch takes less than about 2 us.}
- {name: dram_busy_or_zero, metric: dram_throughput, overrides: [{chips: [GA10B, GB10B, GB10C, GB20B, GB20C], formula: 0}]}
- {name: l1_busy, metric: l1tex__throughput.avg.pct_of_peak_sustained_elapsed}
- {name: l2_busy, metric: lts__throughput.avg.pct_of_peak_sustained_elapsed}
- {name: beyond_l1_busy, unit: "%", formula: "max(l2_busy, dram_busy_or_zero)"}
- {name: issue_busy, unit: "%", formula: 100 * instructions / (4 * launch__sm_count * gpc__cycles_elapsed.max)}
- name: gain_without_waiting
  help: The most that can be gained without doing less work.
  formula: 100 / (shortest_launch + compute_throughput + memory_throughput)

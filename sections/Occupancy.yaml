id: Occupancy
title: Occupancy
description: The share of an SM's warp slots in use. More warps hide more latency, up to the point where a unit is busy.
sets: [basic, detailed, full]
rows:
  - {name: theoretical_occupancy, label: Theoretical occupancy, unit: "%", formula: 100 * resident_blocks * launch__warps_per_block / max_warps_per_sm}
  - {label: Achieved occupancy, metric: sm__warps_active.avg.pct_of_peak_sustained_active}
  - {label: Achieved warps on an SM, metric: sm__warps_active.avg.per_cycle_active}
  - {label: Blocks that the warp slots allow, metric: launch__occupancy_limit_warps}
  - {label: Blocks that registers allow, metric: launch__occupancy_limit_registers}
  - {label: Blocks that shared memory allows, metric: launch__occupancy_limit_shared_mem}
  - {label: Blocks that the block slots allow, metric: launch__occupancy_limit_blocks}
  - name: occupancy_limit
    label: Limited by
    largest:
      warp slots: -launch__occupancy_limit_warps
      registers: -launch__occupancy_limit_registers
      block slots: -launch__occupancy_limit_blocks
      shared memory: -launch__occupancy_limit_shared_mem
      barriers or the shared-memory carveout: -launch__occupancy_blocks_by_driver
findings:
  - id: low_occupancy
    title: Low occupancy
    when: theoretical_occupancy <= 35
    weight: 50 - theoretical_occupancy
    gain: min(75 / theoretical_occupancy, gain_without_waiting)
    assumes: three quarters of the warp slots are used, until a unit is busy.
    hides: [latency_bound, leading_stall]
    evidence: At most {theoretical_occupancy} of the warp slots can be used, limited by {occupancy_limit}; an SM holds {resident_blocks}.
    advice: Use less of that resource in each block, or choose another block size.

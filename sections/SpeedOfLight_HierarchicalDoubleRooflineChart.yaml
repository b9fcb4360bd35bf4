id: SpeedOfLight_HierarchicalDoubleRooflineChart
title: Roofline of FP64 work
description: The FP64 operations against the traffic at each level of memory.
rows:
  - {label: FP64 operations, metric: flop_fp64}
  - {label: FP64 rate, metric: rate_fp64}
  - {label: FP64 peak, metric: peak_fp64}
  - {label: DRAM traffic, metric: bytes_dram}
  - {label: DRAM peak, metric: bandwidth_dram}
  - {name: intensity_fp64_dram, label: Intensity at DRAM, unit: flop/byte, formula: flop_fp64 / bytes_dram}
  - {label: L2 traffic, metric: bytes_l2}
  - {label: L2 peak, metric: bandwidth_l2}
  - {name: intensity_fp64_l2, label: Intensity at L2, unit: flop/byte, formula: flop_fp64 / bytes_l2}
  - {label: L1 traffic, metric: bytes_l1}
  - {label: L1 peak, metric: bandwidth_l1}
  - {name: intensity_fp64_l1, label: Intensity at L1, unit: flop/byte, formula: flop_fp64 / bytes_l1}

id: SpeedOfLight_HierarchicalSingleRooflineChart
title: Roofline of FP32 work
description: The FP32 operations against the traffic at each level of memory.
rows:
  - {label: FP32 operations, metric: flop_fp32}
  - {label: FP32 rate, metric: rate_fp32}
  - {label: FP32 peak, metric: peak_fp32}
  - {label: DRAM traffic, metric: bytes_dram}
  - {label: DRAM peak, metric: bandwidth_dram}
  - {name: intensity_fp32_dram, label: Intensity at DRAM, unit: flop/byte, formula: flop_fp32 / bytes_dram}
  - {label: L2 traffic, metric: bytes_l2}
  - {label: L2 peak, metric: bandwidth_l2}
  - {name: intensity_fp32_l2, label: Intensity at L2, unit: flop/byte, formula: flop_fp32 / bytes_l2}
  - {label: L1 traffic, metric: bytes_l1}
  - {label: L1 peak, metric: bandwidth_l1}
  - {name: intensity_fp32_l1, label: Intensity at L1, unit: flop/byte, formula: flop_fp32 / bytes_l1}

id: SpeedOfLight_HierarchicalHalfRooflineChart
title: Roofline of FP16 work
description: The FP16 operations against the traffic at each level of memory.
rows:
  - {label: FP16 operations, metric: flop_fp16}
  - {label: FP16 rate, metric: rate_fp16}
  - {label: FP16 peak, metric: peak_fp16}
  - {label: DRAM traffic, metric: bytes_dram}
  - {label: DRAM peak, metric: bandwidth_dram}
  - {name: intensity_fp16_dram, label: Intensity at DRAM, unit: flop/byte, formula: flop_fp16 / bytes_dram}
  - {label: L2 traffic, metric: bytes_l2}
  - {label: L2 peak, metric: bandwidth_l2}
  - {name: intensity_fp16_l2, label: Intensity at L2, unit: flop/byte, formula: flop_fp16 / bytes_l2}
  - {label: L1 traffic, metric: bytes_l1}
  - {label: L1 peak, metric: bandwidth_l1}
  - {name: intensity_fp16_l1, label: Intensity at L1, unit: flop/byte, formula: flop_fp16 / bytes_l1}

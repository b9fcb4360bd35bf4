id: SpeedOfLight_HierarchicalTensorRooflineChart
title: Roofline of tensor work
description: The tensor operations against the traffic at each level of memory.
rows:
  - {label: 16-bit and TF32 operations, metric: flop_tensor}
  - {label: 16-bit and TF32 rate, metric: rate_tensor}
  - {label: 16-bit and TF32 peak, metric: peak_tensor}
  - {label: FP64 operations, metric: flop_tensor_fp64}
  - {label: FP64 rate, metric: rate_tensor_fp64}
  - {label: FP64 peak, metric: peak_tensor_fp64}
  - {label: FP8 operations, metric: flop_tensor_fp8}
  - {label: FP8 rate, metric: rate_tensor_fp8}
  - {label: FP8 peak, metric: peak_tensor_fp8}
  - {label: INT8 operations, metric: flop_tensor_int8}
  - {label: INT8 rate, metric: rate_tensor_int8}
  - {label: INT8 peak, metric: peak_tensor_int8}
  - {label: FP4 operations, metric: flop_tensor_fp4}
  - {label: FP4 rate, metric: rate_tensor_fp4}
  - {label: FP4 peak, metric: peak_tensor_fp4}
  - {label: DRAM traffic, metric: bytes_dram}
  - {label: DRAM peak, metric: bandwidth_dram}
  - {name: intensity_tensor_dram, label: Intensity at DRAM, unit: flop/byte, formula: flop_all_tensor / bytes_dram}
  - {label: L2 traffic, metric: bytes_l2}
  - {label: L2 peak, metric: bandwidth_l2}
  - {name: intensity_tensor_l2, label: Intensity at L2, unit: flop/byte, formula: flop_all_tensor / bytes_l2}
  - {label: L1 traffic, metric: bytes_l1}
  - {label: L1 peak, metric: bandwidth_l1}
  - {name: intensity_tensor_l1, label: Intensity at L1, unit: flop/byte, formula: flop_all_tensor / bytes_l1}

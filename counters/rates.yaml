# What libraries reach on one GPU, as tests/workloads/rates.py prints it. Each point is an amount of work, in FLOPs or
# bytes, and its rate for each second. Other GPUs get these curves in proportion to their peaks.
gpu: NVIDIA H100 80GB HBM3
attributes: {compute_capability_major: 9, compute_capability_minor: 0, multiprocessor_count: 132, clock_rate: 1980000,
             global_memory_bus_width: 5120, memory_clock_rate: 2619000, single_to_double_precision_perf_ratio: 2}
rates:
  float64: [[8.4e+06, 2.25e+12], [6.7e+07, 1.37e+13], [5.4e+08, 4.02e+13], [4.3e+09, 5.7e+13], [3.4e+10, 6.18e+13], [2.7e+11, 6.33e+13]]
  float32: [[8.4e+06, 1.59e+12], [6.7e+07, 8.02e+12], [5.4e+08, 2.52e+13], [4.3e+09, 4.51e+13], [3.4e+10, 4.97e+13], [2.7e+11, 5.06e+13]]
  tf32: [[8.4e+06, 1.86e+12], [6.7e+07, 1.2e+13], [5.4e+08, 6.68e+13], [4.3e+09, 2.55e+14], [3.4e+10, 3.74e+14], [2.7e+11, 3.78e+14]]
  half: [[8.4e+06, 2.66e+12], [6.7e+07, 1.94e+13], [5.4e+08, 1.26e+14], [4.3e+09, 4.8e+14], [3.4e+10, 7.27e+14], [2.7e+11, 7.86e+14]]
  tf32_unaligned: [[2.7e+11, 1.0e+14]]
  half_unaligned: [[2.7e+11, 1.1e+14]]
  attention: [[2.7e+08, 3.86e+13], [1.1e+09, 1.31e+14], [4.3e+09, 2.75e+14], [1.7e+10, 3.96e+14], [6.9e+10, 4.54e+14], [2.7e+11, 4.81e+14]]
  attention_128: [[5.4e+08, 6.67e+13], [8.6e+09, 4.28e+14], [1.4e+11, 6.49e+14]]
  attention_wide: [[1.4e+11, 9e+13]]
  attention_float32: [[4.3e+09, 2.9e+13]]
  memory: [[4.1e+03, 2.17e+09], [2.6e+05, 1.29e+11], [1e+06, 4.92e+11], [4.2e+06, 1.66e+12], [1.7e+07, 2.04e+12], [6.7e+07, 2.68e+12], [2.7e+08, 2.93e+12], [1.1e+09, 3.01e+12]]
  bus: [[4.1e+03, 3.26e+08], [6.6e+04, 4.91e+09], [1e+06, 3.07e+10], [1.7e+07, 4.14e+10], [1.3e+08, 4.3e+10]]

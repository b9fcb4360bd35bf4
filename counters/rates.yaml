# What libraries reach on one GPU, as tests/workloads/rates.py prints it. Each point is an amount of work, in FLOPs or
# bytes, and its rate for each second. Other GPUs get these curves in proportion to their peaks.
gpu: NVIDIA H100 80GB HBM3
attributes: {compute_capability_major: 9, compute_capability_minor: 0, multiprocessor_count: 132, clock_rate: 1980000,
             global_memory_bus_width: 5120, memory_clock_rate: 2619000, single_to_double_precision_perf_ratio: 2}
rates:
  float64: [[8.4e+06, 2.26e+12], [6.7e+07, 1.37e+13], [5.4e+08, 4.02e+13], [4.3e+09, 5.63e+13], [3.4e+10, 6.13e+13], [2.7e+11, 6.3e+13]]
  float32: [[8.4e+06, 1.54e+12], [6.7e+07, 7.91e+12], [5.4e+08, 2.49e+13], [4.3e+09, 4.48e+13], [3.4e+10, 4.93e+13], [2.7e+11, 5.03e+13]]
  tf32: [[8.4e+06, 1.89e+12], [6.7e+07, 1.19e+13], [5.4e+08, 6.72e+13], [4.3e+09, 2.51e+14], [3.4e+10, 3.75e+14], [2.7e+11, 3.73e+14]]
  tf32_unaligned: [[8.4e+06, 1.71e+12], [6.7e+07, 8.22e+12], [5.4e+08, 2.57e+13], [4.3e+09, 6.62e+13], [3.4e+10, 9.52e+13], [2.7e+11, 1.34e+14]]
  half: [[8.4e+06, 2.59e+12], [6.7e+07, 1.82e+13], [5.4e+08, 1.25e+14], [4.3e+09, 4.69e+14], [3.4e+10, 7.33e+14], [2.7e+11, 7.97e+14]]
  half_unaligned: [[8.4e+06, 1.16e+12], [6.7e+07, 7.15e+12], [5.4e+08, 2.42e+13], [4.3e+09, 5.28e+13], [3.4e+10, 7.8e+13], [2.7e+11, 9.6e+13]]
  attention: [[2.7e+08, 3.97e+13], [1.1e+09, 1.26e+14], [4.3e+09, 2.68e+14], [1.7e+10, 3.94e+14], [6.9e+10, 4.54e+14], [2.7e+11, 4.85e+14]]
  attention_128: [[5.4e+08, 6.72e+13], [8.6e+09, 4.23e+14], [1.4e+11, 6.52e+14]]
  attention_wide: [[2.1e+09, 1.25e+14], [3.4e+10, 1.35e+14], [5.5e+11, 1.31e+14]]
  attention_float32: [[2.7e+08, 1.43e+13], [4.3e+09, 2.62e+13], [6.9e+10, 3.37e+13]]
  memory: [[4.1e+03, 2.2e+09], [2.6e+05, 1.08e+11], [1e+06, 4.78e+11], [4.2e+06, 1.66e+12], [1.7e+07, 2.07e+12], [6.7e+07, 2.67e+12], [2.7e+08, 2.93e+12], [1.1e+09, 3.01e+12]]
  bus: [[4.1e+03, 3.34e+08], [6.6e+04, 4.59e+09], [1e+06, 2.81e+10], [1.7e+07, 4.38e+10], [1.3e+08, 4.27e+10]]

id: LaunchStats
title: Launch
description: The shape of the launch and what each block takes. None of this needs a counter.
sets: [basic, detailed, full]
rows:
  - {label: Grid size, metric: launch__grid_size}
  - {label: Block size, metric: launch__block_size}
  - {label: Threads, metric: launch__thread_count}
  - {label: Cluster size, metric: launch__cluster_size, help: 0 without clusters.}
  - {label: Registers for each thread, metric: launch__registers_per_thread}
  - {label: Static shared memory, metric: launch__shared_mem_per_block_static}
  - {label: Dynamic shared memory, metric: launch__shared_mem_per_block_dynamic}
  - {label: Local memory for each thread, metric: launch__local_mem_per_thread}
  - {label: SMs, metric: launch__sm_count}
  - {label: Waves, metric: launch__waves_per_multiprocessor, help: How many times the grid fills the GPU.}
findings:
  - id: small_grid
    title: The grid is too small for the GPU
    when: launch__grid_size < 0.9 * launch__sm_count
    weight: 100 * (1 - launch__grid_size / launch__sm_count)
    gain: min(launch__sm_count / launch__grid_size, gain_without_waiting)
    assumes: the same work is spread over every SM.
    hides: [latency_bound, leading_stall, low_occupancy, uneven_sms]
    once: The program gives the GPU too little at a time. Use larger batches, fuse kernels or launch them as a graph; `gpucount overview` says what that gains.
    evidence: The grid has {launch__grid_size} and the GPU has {launch__sm_count} SMs, so some stay idle.
    advice: Split the work into more blocks, batch several launches into one, or run launches side by side in streams.
  - id: tail_wave
    title: The last wave leaves most of the GPU empty
    when: launch__waves_per_multiprocessor > 1 and ceil(launch__waves_per_multiprocessor) >= 1.25 * launch__waves_per_multiprocessor
    weight: 100 * (1 - launch__waves_per_multiprocessor / ceil(launch__waves_per_multiprocessor))
    gain: min(ceil(launch__waves_per_multiprocessor) / launch__waves_per_multiprocessor, 92 / max(compute_throughput, memory_throughput), 100 / shortest_launch / 4)
    assumes: the last wave takes as long as a full one, and its work is shared among the others.
    hides: [uneven_sms]
    evidence: The grid of {launch__grid_size} fills the GPU {launch__waves_per_multiprocessor} times.
    advice: Choose a grid that fills it a whole number of times, or use more and smaller blocks.

id: ComputeWorkloadAnalysis
title: Compute workload
description: How busy each pipeline of an SM is while the SM has work. One that nears its peak limits the kernel.
sets: [detailed, full]
rows:
  - {label: Instructions per active cycle, metric: sm__inst_executed.avg.per_cycle_active, help: An SM can issue four warp instructions a cycle.}
  - {label: Instructions per elapsed cycle, metric: sm__inst_executed.avg.per_cycle_elapsed}
  - {name: pipe_alu, label: Integer and logic, metric: sm__pipe_alu_cycles_active.avg.pct_of_peak_sustained_active}
  - {name: pipe_fma, label: FP32 and integer multiply, metric: sm__pipe_fma_cycles_active.avg.pct_of_peak_sustained_active}
  - {name: pipe_fp64, label: FP64, metric: sm__pipe_fp64_cycles_active.avg.pct_of_peak_sustained_active}
  - {name: pipe_tensor, label: Tensor cores, metric: sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_active}
  - {name: pipe_lsu, label: Loads and stores, metric: sm__inst_executed_pipe_lsu.avg.pct_of_peak_sustained_active}
  - {name: pipe_xu, label: Special functions and conversions, metric: sm__inst_executed_pipe_xu.avg.pct_of_peak_sustained_active}
  - {name: pipe_tex, label: Textures, metric: sm__inst_executed_pipe_tex.avg.pct_of_peak_sustained_active,
     overrides: [{chips: [GR], absent: this chip does not count the texture pipeline}]}
  - name: busiest_pipeline
    label: Busiest pipeline
    largest: {integer: pipe_alu, FP32: pipe_fma, FP64: pipe_fp64, tensor: pipe_tensor, load/store: pipe_lsu, special function: pipe_xu, texture: pipe_tex_or_zero}
  - {name: conversion_instructions, label: Conversions, metric: sm__sass_thread_inst_executed_op_conversion_pred_on.sum, help: Counted for each thread.}
  - {name: fp64_instructions, label: FP64 instructions, metric: sm__sass_thread_inst_executed_op_fp64_pred_on.sum, help: Counted for each thread.}
values:
  - {name: pipe_tex_or_zero, metric: pipe_tex, overrides: [{chips: [GR], formula: 0}]}
findings:
  - id: tensor_bound
    title: At the limit of the tensor cores
    verdict: true
    when: pipe_tensor >= 70 and pipe_fma < 50
    gain: min(1.25, 92 / pipe_tensor)
    assumes: the tensor cores are busy in 92% of the cycles.
    hides: [compute_bound, l1_bound, l2_bound, latency_bound, leading_stall, low_occupancy, divergence]
    evidence: The tensor cores are {pipe_tensor} busy.
    advice: There is nothing to do in this kernel.
  - id: misses_tensor_cores
    title: This may be matrix work that misses the tensor cores
    when: pipe_tensor < 5 and pipe_lsu >= 10 and duration >= 20000 and flop_fp32 >= 8 * instructions and flop_fp32 >= 15 * bytes_dram
    weight: 25
    evidence: It does {flop_fp32} in FP32 on data that it loads many times, with the tensor cores {pipe_tensor} busy.
    advice: If it multiplies matrices, use cuBLAS or CUTLASS with TF32, BF16 or FP16. In PyTorch, use autocast or torch.set_float32_matmul_precision("high").
  - id: accidental_fp64
    title: FP64 that may be unintended
    when: pipe_fp64 >= 5 and conversion_instructions * 4 >= fp64_instructions
    weight: max(pipe_fp64, pipe_xu)
    gain: 100 / (shortest_launch + memory_throughput + issue_busy * max(0.1, 1 - conversion_instructions / (32 * instructions)))
    assumes: the conversions go away, and the rest runs as FP32.
    hides: [compute_bound, latency_bound, leading_stall]
    line: stall_math_pipe_throttle + stall_mio_throttle + stall_short_scoreboard + stall_tex_throttle
    evidence: The FP64 pipeline is {pipe_fp64} busy, and its {fp64_instructions} come with {conversion_instructions} that convert, as when floats are widened and narrowed again.
    advice: Look for double literals and functions in float code. Write 0.5f for 0.5, and sinf for sin.

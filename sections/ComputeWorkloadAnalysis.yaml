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
  - {name: pipe_tex, label: Textures, metric: sm__inst_executed_pipe_tex.avg.pct_of_peak_sustained_active}
  - name: busiest_pipeline
    label: Busiest pipeline
    largest: {integer: pipe_alu, FP32: pipe_fma, FP64: pipe_fp64, tensor: pipe_tensor, load/store: pipe_lsu, special function: pipe_xu, texture: pipe_tex}
  - {name: conversion_instructions, label: Conversions, metric: sm__sass_thread_inst_executed_op_conversion_pred_on.sum, help: Counted for each thread.}
  - {name: fp64_instructions, label: FP64 instructions, metric: sm__sass_thread_inst_executed_op_fp64_pred_on.sum, help: Counted for each thread.}
findings:
  - id: accidental_fp64
    title: FP64 that may be unintended
    when: pipe_fp64 >= 5 and conversion_instructions * 4 >= fp64_instructions
    weight: max(pipe_fp64, pipe_xu)
    evidence: The FP64 pipeline is {pipe_fp64} busy, and its {fp64_instructions} come with {conversion_instructions} of conversion, as when floats are widened and narrowed again.
    advice: Look for double literals and functions in float code. Write 0.5f for 0.5, and sinf for sin.

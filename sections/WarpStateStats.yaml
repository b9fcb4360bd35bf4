id: WarpStateStats
title: Warp states
description: Where a warp spends the cycles between two of its instructions. Stalls matter only while the schedulers have idle cycles.
sets: [detailed, full]
rows:
  - {name: cycles_per_issue, label: Cycles for each instruction, unit: cycle, metric: smsp__average_warp_latency_per_inst_issued.ratio}
  - {name: active_threads, label: Active threads in a warp, unit: thread, formula: smsp__thread_inst_executed.sum / instructions, help: Out of 32.}
  - {name: unpredicated_threads, label: Threads not predicated off, unit: thread, formula: smsp__thread_inst_executed_pred_on.sum / instructions}
  - {name: stall_long_scoreboard, label: Long scoreboard, unit: cycle, help: Waiting for global or local memory.,
     formula: smsp__warps_issue_stalled_long_scoreboard.sum / issues}
  - {name: stall_short_scoreboard, label: Short scoreboard, unit: cycle, help: Waiting for shared memory or a special function.,
     formula: smsp__warps_issue_stalled_short_scoreboard.sum / issues}
  - {name: stall_barrier, label: Barrier, unit: cycle, help: Waiting at a barrier.,
     formula: smsp__warps_issue_stalled_barrier.sum / issues}
  - {name: stall_wait, label: Wait, unit: cycle, help: Waiting for the result of the last instruction.,
     formula: smsp__warps_issue_stalled_wait.sum / issues}
  - {name: stall_math_pipe_throttle, label: Math pipe throttle, unit: cycle, help: Waiting for a busy arithmetic pipeline.,
     formula: smsp__warps_issue_stalled_math_pipe_throttle.sum / issues}
  - {name: stall_lg_throttle, label: LG throttle, unit: cycle, help: Waiting to queue a global or local access.,
     formula: smsp__warps_issue_stalled_lg_throttle.sum / issues}
  - {name: stall_mio_throttle, label: MIO throttle, unit: cycle, help: Waiting to queue a shared-memory access.,
     formula: smsp__warps_issue_stalled_mio_throttle.sum / issues}
  - {name: stall_tex_throttle, label: Tex throttle, unit: cycle, help: Waiting to queue a texture access.,
     formula: smsp__warps_issue_stalled_tex_throttle.sum / issues,
     overrides: [{chips: [GR], absent: this chip does not count this state}]}
  - {name: stall_branch_resolving, label: Branch resolving, unit: cycle, help: Waiting for a branch target.,
     formula: smsp__warps_issue_stalled_branch_resolving.sum / issues}
  - {name: stall_no_instruction, label: No instruction, unit: cycle, help: Waiting for an instruction fetch.,
     formula: smsp__warps_issue_stalled_no_instruction.sum / issues}
  - {name: stall_membar, label: Membar, unit: cycle, help: Waiting at a memory fence.,
     formula: smsp__warps_issue_stalled_membar.sum / issues}
  - {name: stall_drain, label: Drain, unit: cycle, help: Waiting for its last stores.,
     formula: smsp__warps_issue_stalled_drain.sum / issues}
  - {name: stall_dispatch_stall, label: Dispatch stall, unit: cycle, help: Held by the dispatcher.,
     formula: smsp__warps_issue_stalled_dispatch_stall.sum / issues}
  - {name: stall_sleeping, label: Sleeping, unit: cycle, help: Asleep.,
     formula: smsp__warps_issue_stalled_sleeping.sum / issues}
  - {name: stall_misc, label: Misc, unit: cycle, help: Stalled for another reason.,
     formula: smsp__warps_issue_stalled_misc.sum / issues}
  - {name: stall_imc_miss, label: IMC miss, unit: cycle, help: Waiting for a constant.,
     formula: smsp__warps_issue_stalled_imc_miss.sum / issues,
     overrides: [{chips: [GB, GR], absent: this chip does not count this state}]}
  - {name: stall_gmma, label: GMMA, unit: cycle, help: Waiting for a warp-group matrix product.,
     absent: only Hopper has this state,
     overrides: [{chips: [GH], formula: smsp__warps_issue_stalled_gmma.sum / issues}]}
  - {name: stall_not_selected, label: Not selected, unit: cycle, help: Ready while another warp issued.,
     formula: smsp__warps_issue_stalled_not_selected.sum / issues}
  - {name: stall_selected, label: Selected, unit: cycle, help: Issuing.,
     formula: smsp__warps_issue_stalled_selected.sum / issues}
  - name: leading_stall
    label: Leading stall
    largest:
      waiting for global or local memory: stall_long_scoreboard
      waiting for shared memory or a special function: stall_short_scoreboard
      waiting at a barrier: stall_barrier
      waiting for the result of the last instruction: stall_wait
      waiting for a busy arithmetic pipeline: stall_math_pipe_throttle
      waiting to queue a global or local access: stall_lg_throttle
      waiting to queue a shared-memory access: stall_mio_throttle
      waiting to queue a texture access: stall_tex_or_zero
      waiting for a branch target: stall_branch_resolving
      waiting for an instruction fetch: stall_no_instruction
      waiting at a memory fence: stall_membar
      waiting for its last stores: stall_drain
      held by the dispatcher: stall_dispatch_stall
      asleep: stall_sleeping
      stalled for another reason: stall_misc
      waiting for a constant: stall_imc_miss_or_zero
      waiting for a warp-group matrix product: stall_gmma_or_zero
values:
  - {name: issues, metric: smsp__issue_active.sum}
  - {name: stall_tex_or_zero, metric: stall_tex_throttle, overrides: [{chips: [GR], formula: 0}]}
  - {name: stall_imc_miss_or_zero, metric: stall_imc_miss, overrides: [{chips: [GB, GR], formula: 0}]}
  - {name: stall_gmma_or_zero, formula: 0, overrides: [{chips: [GH], metric: stall_gmma}]}
  - name: leading_stall_share
    unit: "%"
    formula: >
      100 / cycles_per_issue * max(stall_long_scoreboard, stall_short_scoreboard, stall_barrier,
      stall_wait, stall_math_pipe_throttle, stall_lg_throttle, stall_mio_throttle,
      stall_tex_or_zero, stall_branch_resolving, stall_no_instruction, stall_membar, stall_drain,
      stall_dispatch_stall, stall_sleeping, stall_misc, stall_imc_miss_or_zero, stall_gmma_or_zero)
findings:
  - id: leading_stall
    title: One stall dominates
    when: leading_stall_share >= 40 and issue_active < 60
    weight: leading_stall_share * (100 - issue_active) / 400
    gain: min(100 / (100 - leading_stall_share), gain_without_waiting)
    assumes: other work hides all of that wait.
    hides: [latency_bound]
    line: caused + samples / 2
    evidence: A warp spends {leading_stall_share} of its time {leading_stall}, and the schedulers issue in only {issue_active} of cycles.
    advice: Put independent work between a result and its use, so that each warp has several under way.
  - id: divergence
    title: Divergent warps
    when: active_threads < 24 and launch__block_size >= 32
    weight: 100 * (1 - active_threads / 32)
    gain: 100 / (shortest_launch + compute_throughput * active_threads / 32 + max(memory_throughput, 80 - 2 * compute_throughput))
    assumes: the same work is done by full warps.
    hides: [compute_bound]
    line: 32 * executed - threads
    evidence: An average instruction runs with {active_threads} of 32.
    advice: Arrange the work so that the threads of a warp take the same branches and loop equally often.

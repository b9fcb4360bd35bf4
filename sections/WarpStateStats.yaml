id: WarpStateStats
title: Warp states
description: Where a warp spends the cycles between two of its instructions. Stalls matter only while the schedulers have idle cycles.
sets: [detailed, full]
rows:
  - {name: cycles_per_issue, label: Cycles for each instruction, unit: cycle, metric: smsp__average_warp_latency_per_inst_issued.ratio}
  - {name: active_threads, label: Active threads in a warp, unit: thread, metric: smsp__thread_inst_executed_per_inst_executed.ratio, help: Out of 32.}
  - {name: unpredicated_threads, label: Threads not predicated off, unit: thread, metric: smsp__thread_inst_executed_pred_on_per_inst_executed.ratio}
  - {name: stall_long_scoreboard, label: Long scoreboard, unit: cycle, help: Waiting for global or local memory.,
     metric: smsp__average_warps_issue_stalled_long_scoreboard_per_issue_active.ratio}
  - {name: stall_short_scoreboard, label: Short scoreboard, unit: cycle, help: Waiting for shared memory or a special function.,
     metric: smsp__average_warps_issue_stalled_short_scoreboard_per_issue_active.ratio}
  - {name: stall_barrier, label: Barrier, unit: cycle, help: Waiting at a barrier.,
     metric: smsp__average_warps_issue_stalled_barrier_per_issue_active.ratio}
  - {name: stall_wait, label: Wait, unit: cycle, help: Waiting for the result of the last instruction.,
     metric: smsp__average_warps_issue_stalled_wait_per_issue_active.ratio}
  - {name: stall_math_pipe_throttle, label: Math pipe throttle, unit: cycle, help: Waiting for a busy arithmetic pipeline.,
     metric: smsp__average_warps_issue_stalled_math_pipe_throttle_per_issue_active.ratio}
  - {name: stall_lg_throttle, label: LG throttle, unit: cycle, help: Waiting to queue a global or local access.,
     metric: smsp__average_warps_issue_stalled_lg_throttle_per_issue_active.ratio}
  - {name: stall_mio_throttle, label: MIO throttle, unit: cycle, help: Waiting to queue a shared-memory access.,
     metric: smsp__average_warps_issue_stalled_mio_throttle_per_issue_active.ratio}
  - {name: stall_tex_throttle, label: Tex throttle, unit: cycle, help: Waiting to queue a texture access.,
     metric: smsp__average_warps_issue_stalled_tex_throttle_per_issue_active.ratio}
  - {name: stall_branch_resolving, label: Branch resolving, unit: cycle, help: Waiting for a branch target.,
     metric: smsp__average_warps_issue_stalled_branch_resolving_per_issue_active.ratio}
  - {name: stall_no_instruction, label: No instruction, unit: cycle, help: Waiting for an instruction fetch.,
     metric: smsp__average_warps_issue_stalled_no_instruction_per_issue_active.ratio}
  - {name: stall_membar, label: Membar, unit: cycle, help: Waiting at a memory fence.,
     metric: smsp__average_warps_issue_stalled_membar_per_issue_active.ratio}
  - {name: stall_drain, label: Drain, unit: cycle, help: Waiting for its last stores.,
     metric: smsp__average_warps_issue_stalled_drain_per_issue_active.ratio}
  - {name: stall_dispatch_stall, label: Dispatch stall, unit: cycle, help: Held by the dispatcher.,
     metric: smsp__average_warps_issue_stalled_dispatch_stall_per_issue_active.ratio}
  - {name: stall_sleeping, label: Sleeping, unit: cycle, help: Asleep.,
     metric: smsp__average_warps_issue_stalled_sleeping_per_issue_active.ratio}
  - {name: stall_misc, label: Misc, unit: cycle, help: Stalled for another reason.,
     metric: smsp__average_warps_issue_stalled_misc_per_issue_active.ratio}
  - {name: stall_imc_miss, label: IMC miss, unit: cycle, help: Waiting for a constant.,
     metric: smsp__average_warps_issue_stalled_imc_miss_per_issue_active.ratio,
     overrides: [{chips: [GB], absent: Blackwell does not count this state}]}
  - {name: stall_gmma, label: GMMA, unit: cycle, help: Waiting for a warp-group matrix product.,
     absent: only Hopper has this state,
     overrides: [{chips: [GH], metric: smsp__average_warps_issue_stalled_gmma_per_issue_active.ratio}]}
  - {name: stall_not_selected, label: Not selected, unit: cycle, help: Ready while another warp issued.,
     metric: smsp__average_warps_issue_stalled_not_selected_per_issue_active.ratio}
  - {name: stall_selected, label: Selected, unit: cycle, help: Issuing.,
     metric: smsp__average_warps_issue_stalled_selected_per_issue_active.ratio}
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
      waiting to queue a texture access: stall_tex_throttle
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
  - {name: stall_imc_miss_or_zero, metric: stall_imc_miss, overrides: [{chips: [GB], formula: 0}]}
  - {name: stall_gmma_or_zero, formula: 0, overrides: [{chips: [GH], metric: stall_gmma}]}
  - name: leading_stall_share
    unit: "%"
    formula: >
      100 / cycles_per_issue * max(stall_long_scoreboard, stall_short_scoreboard, stall_barrier,
      stall_wait, stall_math_pipe_throttle, stall_lg_throttle, stall_mio_throttle,
      stall_tex_throttle, stall_branch_resolving, stall_no_instruction, stall_membar, stall_drain,
      stall_dispatch_stall, stall_sleeping, stall_misc, stall_imc_miss_or_zero, stall_gmma_or_zero)
findings:
  - id: leading_stall
    title: One stall dominates
    when: leading_stall_share >= 40 and issue_active < 60
    weight: leading_stall_share * (100 - issue_active) / 400
    evidence: A warp spends {leading_stall_share} of its time {leading_stall}, and the schedulers issue in only {issue_active} of cycles.
    advice: --page source shows the lines that wait. Put independent work between a result and its use, or run more warps to hide the wait.
  - id: divergence
    title: Divergent warps
    when: active_threads < 24 and launch__block_size >= 32
    weight: 100 * (1 - active_threads / 32)
    evidence: An average instruction runs with {active_threads} of 32.
    advice: Arrange the work so that the threads of a warp take the same branches and loop equally often.

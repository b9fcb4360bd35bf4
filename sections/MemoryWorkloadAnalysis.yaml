id: MemoryWorkloadAnalysis
title: Memory workload
description: How much the kernel asks of memory, and how much of that it uses. Global memory moves in sectors of 32 bytes.
aliases: [MemoryWorkloadAnalysis_Deprecated]
sets: [detailed, full]
rows:
  - {label: DRAM rate, metric: dram__bytes.sum.per_second}
  - {label: L1 hit rate, metric: l1tex__t_sector_hit_rate.pct}
  - {label: L2 hit rate, metric: lts__t_sector_hit_rate.pct}
  - {name: global_sectors, label: Global sectors touched, unit: sector, metric: sm__sass_sectors_mem_global.sum}
  - {name: global_bytes_per_sector, label: Bytes used in a sector, unit: byte, metric: smsp__sass_average_data_bytes_per_sector_mem_global.ratio, help: Out of 32.}
  - {name: global_sectors_per_instruction, label: Sectors for each access, unit: sector, formula: global_sectors / global_accesses}
  - {name: shared_wavefronts, label: Shared-memory wavefronts, metric: l1tex__data_pipe_lsu_wavefronts_mem_shared.sum, help: An access takes one more for each bank conflict.}
  - {name: shared_conflicts, label: Bank conflicts, metric: l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum}
  - {name: local_instructions, label: Local-memory instructions, metric: sm__sass_inst_executed_op_local.sum, help: Spilled registers and arrays indexed at run time.}
  - {name: local_share, label: Their share of instructions, unit: "%", formula: 100 * local_instructions / instructions}
  - {name: local_sectors, label: Local sectors touched, unit: sector, metric: sm__sass_sectors_mem_local.sum}
  - {name: atomics_busiest, label: Atomics in the busiest L2 slice, metric: lts__d_atomic_input_cycles_active.max.pct_of_peak_sustained_elapsed,
     help: Updates of one address fill a third of the cycles at most.}
  - {name: atomics_average, label: Atomics in an average L2 slice, metric: lts__d_atomic_input_cycles_active.avg.pct_of_peak_sustained_elapsed}
values:
  # Asynchronous copies to shared memory have sectors too, but are counted apart.
  - {name: global_accesses, formula: sm__sass_inst_executed_op_global.sum + sm__sass_inst_executed_op_ldgsts.sum,
     overrides: [{chips: [TU, GV], metric: sm__sass_inst_executed_op_global.sum}]}
  - name: dram_busy_if_coalesced
    formula: dram_busy_or_zero * min(1, global_sectors * global_bytes_per_sector / max(1, dram__bytes.sum.per_second * duration / 1e9))
    overrides: [{chips: [GA10B, GB10B, GB10C, GB20B, GB20C], formula: 0}]
  - name: gain_without_local
    formula: >
      100 / (shortest_launch + issue_busy * (1 - local_share / 100)
      + memory_throughput * global_sectors / (global_sectors + local_sectors))
findings:
  - id: uncoalesced_access
    title: Uncoalesced global access
    when: global_bytes_per_sector < 20 and global_sectors_per_instruction > 4
    weight: 100 * (1 - global_bytes_per_sector / 32)
    gain: >
      100 / (shortest_launch + compute_throughput
      + max(dram_busy_if_coalesced, max(l1_busy, l2_busy) * global_bytes_per_sector / 32))
    assumes: every byte of every sector is used.
    hides: [memory_bound, l1_bound, l2_bound, latency_bound, leading_stall]
    line: global_sectors - global_sectors_ideal
    evidence: A warp's access touches {global_sectors_per_instruction} and uses {global_bytes_per_sector} of the 32 in each.
    advice: Let neighbouring threads touch neighbouring addresses. Swap the loop order, use a structure of arrays, or stage the data in shared memory.
  - id: bank_conflicts
    title: Shared-memory bank conflicts
    when: shared_conflicts > shared_wavefronts * 0.25 and shared_conflicts > instructions * 0.02
    weight: 100 * shared_conflicts / shared_wavefronts
    gain: 100 / (shortest_launch + compute_throughput + max(beyond_l1_busy, l1_busy * (1 - shared_conflicts / shared_wavefronts)))
    assumes: no access conflicts.
    hides: [l1_bound, latency_bound, leading_stall]
    line: shared_wavefronts - shared_wavefronts_ideal
    evidence: Shared memory takes {shared_wavefronts}, with {shared_conflicts}.
    advice: Let the threads of a warp use different banks. Pad each row by one element, or swizzle the index.
  - id: contended_atomics
    title: Contended atomics
    when: atomics_busiest >= 15 and atomics_busiest >= 3 * atomics_average
    weight: min(100, 3 * atomics_busiest)
    gain: 100 / (shortest_launch + compute_throughput + max(dram_busy_or_zero, 3 * atomics_average))
    assumes: the same updates are spread over many addresses. Making fewer gains more.
    hides: [l2_bound, latency_bound, leading_stall, uncoalesced_access, uneven_sms]
    line: atomics
    evidence: One slice of L2 handles atomics in {atomics_busiest} of its cycles and an average one in {atomics_average}, so they queue at a few addresses.
    advice: Add up within the warp or the block first, and make one atomic for each.
  - id: local_array
    title: An array lives in local memory
    when: local_share > 1 and local_sectors > 16 * local_instructions
    weight: min(100, 3 * local_share)
    gain: gain_without_local
    assumes: all local traffic goes away.
    hides: [register_spills, memory_bound, l1_bound, l2_bound, latency_bound, leading_stall]
    line: local_sectors
    evidence: "{local_share} of instructions go to local memory, each thread at an index of its own; a thread has {launch__local_mem_per_thread} of it."
    advice: Index the array only with constants, by unrolling, or put it in shared memory.
  - id: register_spills
    title: Spilled registers or an array in local memory
    when: local_share > 1
    weight: min(100, 3 * local_share)
    gain: gain_without_local
    assumes: all local traffic goes away.
    hides: [memory_bound, l1_bound, l2_bound, latency_bound, leading_stall]
    line: local_sectors
    evidence: "{local_share} of instructions go to local memory; a thread has {launch__local_mem_per_thread} of it and {launch__registers_per_thread}."
    advice: Allow more registers (__launch_bounds__, -maxrregcount), keep fewer values alive, and index small arrays only with constants.

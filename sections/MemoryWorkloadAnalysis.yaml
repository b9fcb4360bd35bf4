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
  - {name: global_sectors_per_instruction, label: Sectors for each access, unit: sector, formula: global_sectors / sm__sass_inst_executed_op_global.sum}
  - {name: shared_wavefronts, label: Shared-memory wavefronts, metric: l1tex__data_pipe_lsu_wavefronts_mem_shared.sum, help: An access takes one more for each bank conflict.}
  - {name: shared_conflicts, label: Bank conflicts, metric: l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum}
  - {name: local_instructions, label: Local-memory instructions, metric: sm__sass_inst_executed_op_local.sum, help: Spilled registers and arrays indexed at run time.}
  - {name: local_share, label: Their share of instructions, unit: "%", formula: 100 * local_instructions / instructions}
findings:
  - id: uncoalesced_access
    title: Uncoalesced global access
    when: global_bytes_per_sector < 20 and global_sectors_per_instruction > 4
    weight: 100 * (1 - global_bytes_per_sector / 32)
    evidence: A warp's access touches {global_sectors_per_instruction} and uses {global_bytes_per_sector} of the 32 in each.
    advice: Let neighbouring threads touch neighbouring addresses. Swap the loop order, use a structure of arrays, or stage the data in shared memory.
  - id: bank_conflicts
    title: Shared-memory bank conflicts
    when: shared_conflicts > shared_wavefronts * 0.25 and shared_conflicts > instructions * 0.02
    weight: 100 * shared_conflicts / shared_wavefronts
    evidence: Conflicts cause {shared_conflicts} of {shared_wavefronts}.
    advice: Let the threads of a warp use different banks. Pad each row by one element, or swizzle the index.
  - id: register_spills
    title: Registers spill to local memory
    when: local_share > 1
    weight: min(100, 3 * local_share)
    evidence: "{local_share} of instructions go to local memory; a thread has {launch__local_mem_per_thread} of it and {launch__registers_per_thread}."
    advice: Allow more registers (__launch_bounds__, -maxrregcount), keep fewer values alive, and index small arrays only with constants.

# nvprof's names, as far as today's counters have their meaning. A transaction is a sector or a wavefront.
- {name: gld_efficiency, unit: "%", help: "The share of the bytes in global load sectors that threads asked for",
   formula: "smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.pct"}
- {name: gld_transactions, unit: sector, help: "Global load sectors of 32 bytes",
   formula: "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"}
- {name: gld_transactions_per_request, help: "Sectors for each global load of a warp",
   formula: "gld_transactions / gld_request"}
- {name: gld_throughput, unit: byte/s, help: "The rate of global load sectors",
   formula: "32 * gld_transactions / duration * 1e9"}
- {name: gld_requested_throughput, unit: byte/s, help: "The rate of the bytes that global loads asked for",
   formula: "sm__sass_data_bytes_mem_global_op_ld.sum / duration * 1e9"}
- {name: local_load_transactions, unit: sector, help: "Local load sectors",
   formula: "l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum"}
- {name: shared_load_transactions, help: "Shared-memory load wavefronts",
   formula: "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum"}
- {name: shared_load_transactions_per_request, help: "Wavefronts for each shared-memory load of a warp",
   formula: "shared_load_transactions / shared_load"}
- {name: shared_load_throughput, unit: byte/s, help: "The rate of shared-memory load wavefronts, at 128 bytes each",
   formula: "128 * shared_load_transactions / duration * 1e9"}
- {name: global_load, help: "Global load instructions of warps",
   formula: "smsp__inst_executed_op_global_ld.sum"}
- {name: gst_efficiency, unit: "%", help: "The share of the bytes in global store sectors that threads asked for",
   formula: "smsp__sass_average_data_bytes_per_sector_mem_global_op_st.pct"}
- {name: gst_transactions, unit: sector, help: "Global store sectors of 32 bytes",
   formula: "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum"}
- {name: gst_transactions_per_request, help: "Sectors for each global store of a warp",
   formula: "gst_transactions / gst_request"}
- {name: gst_throughput, unit: byte/s, help: "The rate of global store sectors",
   formula: "32 * gst_transactions / duration * 1e9"}
- {name: gst_requested_throughput, unit: byte/s, help: "The rate of the bytes that global stores asked for",
   formula: "sm__sass_data_bytes_mem_global_op_st.sum / duration * 1e9"}
- {name: local_store_transactions, unit: sector, help: "Local store sectors",
   formula: "l1tex__t_sectors_pipe_lsu_mem_local_op_st.sum"}
- {name: shared_store_transactions, help: "Shared-memory store wavefronts",
   formula: "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum"}
- {name: shared_store_transactions_per_request, help: "Wavefronts for each shared-memory store of a warp",
   formula: "shared_store_transactions / shared_store"}
- {name: shared_store_throughput, unit: byte/s, help: "The rate of shared-memory store wavefronts, at 128 bytes each",
   formula: "128 * shared_store_transactions / duration * 1e9"}
- {name: global_store, help: "Global store instructions of warps",
   formula: "smsp__inst_executed_op_global_st.sum"}
- {name: dram_read_transactions, unit: sector, help: "DRAM read sectors of 32 bytes",
   formula: "dram__sectors_read.sum"}
- {name: dram_read_throughput, unit: byte/s, help: "The DRAM read rate",
   formula: "dram_read_bytes / duration * 1e9"}
- {name: l2_read_transactions, unit: sector, help: "L2 read sectors, with those of atomics",
   formula: "lts__t_sectors_op_read.sum + lts__t_sectors_op_atom.sum + lts__t_sectors_op_red.sum"}
- {name: l2_read_throughput, unit: byte/s, help: "The rate of L2 read sectors",
   formula: "32 * l2_read_transactions / duration * 1e9"}
- {name: system_read_transactions, unit: sector, help: "L2 read sectors of host memory",
   formula: "lts__t_sectors_aperture_sysmem_op_read.sum",
   overrides: [{chips: [GB10B, GB10C, GB20B, GB20C], metric: lts__t_sectors_aperture_sysmem_op_read.sum}, {chips: [GR], absent: CUPTI 13.5 cannot count host-memory sectors on this chip}, {chips: [GB], metric: syslts__t_sectors_aperture_sysmem_op_read.sum}]}
- {name: dram_write_transactions, unit: sector, help: "DRAM write sectors of 32 bytes",
   formula: "dram__sectors_write.sum"}
- {name: dram_write_throughput, unit: byte/s, help: "The DRAM write rate",
   formula: "dram_write_bytes / duration * 1e9"}
- {name: l2_write_transactions, unit: sector, help: "L2 write sectors, with those of atomics",
   formula: "lts__t_sectors_op_write.sum + lts__t_sectors_op_atom.sum + lts__t_sectors_op_red.sum"}
- {name: l2_write_throughput, unit: byte/s, help: "The rate of L2 write sectors",
   formula: "32 * l2_write_transactions / duration * 1e9"}
- {name: system_write_transactions, unit: sector, help: "L2 write sectors of host memory",
   formula: "lts__t_sectors_aperture_sysmem_op_write.sum",
   overrides: [{chips: [GB10B, GB10C, GB20B, GB20C], metric: lts__t_sectors_aperture_sysmem_op_write.sum}, {chips: [GR], absent: CUPTI 13.5 cannot count host-memory sectors on this chip}, {chips: [GB], metric: syslts__t_sectors_aperture_sysmem_op_write.sum}]}
- {name: atomic_transactions, unit: sector, help: "Sectors of global atomics and reductions",
   formula: "l1tex__t_sectors_pipe_lsu_mem_global_op_atom.sum + l1tex__t_sectors_pipe_lsu_mem_global_op_red.sum"}
- {name: l2_global_load_bytes, unit: byte, help: "The bytes of global loads that go on to L2",
   formula: "32 * l1tex__t_sectors_pipe_lsu_mem_global_op_ld_lookup_miss.sum"}
- {name: global_hit_rate, unit: "%", help: "The share of global load sectors that L1 has",
   formula: "100 * l1tex__t_sectors_pipe_lsu_mem_global_op_ld_lookup_hit.sum / gld_transactions"}
- {name: l1_cache_global_hit_rate, help: "The share of global load sectors that L1 has",
   formula: "global_hit_rate"}
- {name: tex_cache_hit_rate, help: "The hit rate of L1, which is also the texture cache",
   formula: "l1_hit_rate"}
- {name: tex_cache_throughput, unit: byte/s, help: "The rate of sectors looked up in L1, which is also the texture cache",
   formula: "l1tex__t_bytes.sum / duration * 1e9"}
- {name: shared_efficiency, unit: "%", help: "The share of the 128 bytes of a shared-memory wavefront that threads asked for",
   formula: "smsp__sass_average_data_bytes_per_wavefront_mem_shared.pct"}
- {name: dram_utilization, unit: level, help: "DRAM throughput, in tenths of its peak",
   formula: "ceil(dram_throughput / 10)"}
- {name: ldst_fu_utilization, unit: level, help: "How busy the load/store pipeline is, in tenths of its peak",
   formula: "ceil(pipe_lsu / 10)"}
- {name: flop_count_sp, unit: flop, help: "FP32 additions and multiplications outside the tensor cores; a fused one counts as two",
   formula: "flop_fp32"}
- {name: flop_count_dp, unit: flop, help: "FP64 additions and multiplications outside the tensor cores; a fused one counts as two",
   formula: "flop_fp64"}
- {name: flop_count_hp, unit: flop, help: "FP16 additions and multiplications outside the tensor cores; a fused one counts as two",
   formula: "flop_fp16"}
- {name: flops_sp, help: "The same as flop_count_sp",
   formula: "flop_count_sp"}
- {name: flop_sp_efficiency, unit: "%", help: "The FP32 rate, as a share of its peak",
   formula: "100 * rate_fp32 / peak_fp32"}
- {name: flops_dp, help: "The same as flop_count_dp",
   formula: "flop_count_dp"}
- {name: flop_dp_efficiency, unit: "%", help: "The FP64 rate, as a share of its peak",
   formula: "100 * rate_fp64 / peak_fp64"}
- {name: inst_integer, help: "Integer instructions of threads that were not predicated off",
   formula: "sm__sass_thread_inst_executed_op_integer_pred_on.sum"}
- {name: inst_fp_32, help: "FP32 instructions of threads that were not predicated off",
   formula: "sm__sass_thread_inst_executed_op_fp32_pred_on.sum"}
- {name: inst_fp_64, help: "FP64 instructions of threads that were not predicated off",
   formula: "sm__sass_thread_inst_executed_op_fp64_pred_on.sum"}
- {name: inst_compute_ld_st, help: "Memory instructions of threads that were not predicated off",
   formula: "sm__sass_thread_inst_executed_op_memory_pred_on.sum"}
- {name: inst_control, help: "Control-flow instructions of threads that were not predicated off",
   formula: "sm__sass_thread_inst_executed_op_control_pred_on.sum"}
- {name: inst_per_warp, unit: inst, help: "Instructions for each warp",
   formula: "instructions / warps_launched"}
- {name: sm_efficiency, unit: "%", help: "The share of the time in which an average SM has a warp",
   formula: "sm__cycles_active.avg.pct_of_peak_sustained_elapsed"}
- {name: issue_slot_utilization, unit: "%", help: "The share of active cycles in which a scheduler issues",
   formula: "issue_active"}
- {name: eligible_warps_per_cycle, unit: warp, help: "Warps of an SM that could issue",
   formula: "4 * smsp__warps_eligible.avg.per_cycle_active"}
- {name: branch_efficiency, unit: "%", help: "The share of branch targets that whole warps take",
   formula: "smsp__sass_average_branch_targets_threads_uniform.pct"}
- {name: warp_execution_efficiency, unit: "%", help: "The share of a warp that is active",
   formula: "100 * active_threads / 32"}
- {name: warp_nonpred_execution_efficiency, unit: "%", help: "The share of a warp that is active and not predicated off",
   formula: "100 * unpredicated_threads / 32"}
- {name: stall_memory_dependency, unit: "%", help: "The share of the time of warps spent waiting for global or local memory",
   formula: "100 * (stall_long_scoreboard) / cycles_per_issue"}
- {name: stall_sync, unit: "%", help: "The share of the time of warps spent at barriers and fences",
   formula: "100 * (stall_barrier + stall_membar) / cycles_per_issue"}
- {name: stall_exec_dependency, unit: "%", help: "The share of the time of warps spent waiting for an earlier result",
   formula: "100 * (stall_short_scoreboard + stall_wait) / cycles_per_issue"}
- {name: stall_inst_fetch, unit: "%", help: "The share of the time of warps spent waiting for an instruction fetch",
   formula: "100 * (stall_no_instruction) / cycles_per_issue"}
- {name: stall_texture, unit: "%", help: "The share of the time of warps spent waiting to queue a texture access",
   formula: "100 * (stall_tex_throttle) / cycles_per_issue"}
- {name: elapsed_cycles_sm, help: "Elapsed cycles, added over all SMs",
   formula: "sm__cycles_elapsed.sum"}
- {name: l2_subp0_total_read_sector_queries, absent: "L2 no longer has two subpartitions; l2_read_transactions counts all of it"}
- {name: l2_subp0_total_write_sector_queries, absent: "L2 no longer has two subpartitions; l2_write_transactions counts all of it"}
- {name: l2_subp1_total_read_sector_queries, absent: "L2 no longer has two subpartitions; l2_read_transactions counts all of it"}
- {name: l2_subp1_total_write_sector_queries, absent: "L2 no longer has two subpartitions; l2_write_transactions counts all of it"}

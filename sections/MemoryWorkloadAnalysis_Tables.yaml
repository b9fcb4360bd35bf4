id: MemoryWorkloadAnalysis_Tables
title: Memory in detail
description: Requests and sectors at each level, by kind of access. A request is one instruction of one warp.
sets: [full]
rows:
  - {label: Global load requests, metric: l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum}
  - {label: Global load sectors, metric: l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum}
  - {label: Global load L1 hits, metric: l1tex__t_sectors_pipe_lsu_mem_global_op_ld_lookup_hit.sum}
  - {label: Global store requests, metric: l1tex__t_requests_pipe_lsu_mem_global_op_st.sum}
  - {label: Global store sectors, metric: l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum}
  - {label: Global atomic sectors, metric: l1tex__t_sectors_pipe_lsu_mem_global_op_atom.sum}
  - {label: Global reduction sectors, metric: l1tex__t_sectors_pipe_lsu_mem_global_op_red.sum}
  - {label: Local load sectors, metric: l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum}
  - {label: Local store sectors, metric: l1tex__t_sectors_pipe_lsu_mem_local_op_st.sum}
  - {label: Shared loads, metric: smsp__sass_inst_executed_op_shared_ld.sum}
  - {label: Shared load conflicts, metric: l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum}
  - {label: Shared stores, metric: smsp__sass_inst_executed_op_shared_st.sum}
  - {label: Shared store conflicts, metric: l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_st.sum}
  - {label: L2 read sectors, metric: lts__t_sectors_op_read.sum}
  - {label: L2 write sectors, metric: lts__t_sectors_op_write.sum}
  - {label: DRAM read sectors, metric: dram__sectors_read.sum}
  - {label: DRAM write sectors, metric: dram__sectors_write.sum}
  - {label: L2 sectors read for L1, metric: lts__t_sectors_srcunit_tex_op_read.sum}
  - {label: L2 sectors written for L1, metric: lts__t_sectors_srcunit_tex_op_write.sum}

id: MemoryWorkloadAnalysis_Chart
title: Memory traffic
description: What moves between the levels of memory.
sets: [detailed, full]
rows:
  - {name: traffic_l1_read, label: L1 to threads, unit: byte,
     formula: 32 * (l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum + l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum), help: Sectors of global and local loads.}
  - {name: traffic_l1_write, label: Threads to L1, unit: byte,
     formula: 32 * (l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum + l1tex__t_sectors_pipe_lsu_mem_local_op_st.sum), help: Sectors of global and local stores.}
  - {name: traffic_shared, label: Threads and shared memory, metric: sm__sass_data_bytes_mem_shared.sum}
  - {name: traffic_l2_read, label: L2 to L1, metric: l1tex__m_xbar2l1tex_read_bytes.sum}
  - {name: traffic_l2_write, label: L1 to L2, metric: l1tex__m_l1tex2xbar_write_bytes.sum}
  - {name: traffic_dram_read, label: DRAM to L2, metric: dram__bytes_read.sum}
  - {name: traffic_dram_write, label: L2 to DRAM, metric: dram__bytes_write.sum, help: Lines still in the cache when the kernel ends are not counted.}

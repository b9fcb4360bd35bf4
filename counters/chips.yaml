# Metrics that some chips lack or call otherwise. An entry that names itself is the hardware's metric.
- name: dram__bytes_read.sum
  metric: dram__bytes_read.sum
  overrides:
    - {chips: [GA10B, GB10B, GB10C, GB20B, GB20C], absent: this chip shares the system's memory and has no DRAM counters}
    - {chips: [GB202@12.8, GB203@12.8, GB205@12.8], metric: dram__bytes_read.sum}
    - {chips: [GB20, GR], metric: dram__bytes_op_read.sum}
- name: dram__bytes_write.sum
  metric: dram__bytes_write.sum
  overrides:
    - {chips: [GA10B, GB10B, GB10C, GB20B, GB20C], absent: this chip shares the system's memory and has no DRAM counters}
    - {chips: [GB202@12.8, GB203@12.8, GB205@12.8], metric: dram__bytes_write.sum}
    - {chips: [GB20, GR], metric: dram__bytes_op_write.sum}
- name: dram__sectors_read.sum
  metric: dram__sectors_read.sum
  overrides:
    - {chips: [GA10B, GB10B, GB10C, GB20B, GB20C], absent: this chip shares the system's memory and has no DRAM counters}
    - {chips: [GB202@12.8, GB203@12.8, GB205@12.8], metric: dram__sectors_read.sum}
    - {chips: [GB20, GR], metric: dram__sectors_op_read.sum}
- name: dram__sectors_write.sum
  metric: dram__sectors_write.sum
  overrides:
    - {chips: [GA10B, GB10B, GB10C, GB20B, GB20C], absent: this chip shares the system's memory and has no DRAM counters}
    - {chips: [GB202@12.8, GB203@12.8, GB205@12.8], metric: dram__sectors_write.sum}
    - {chips: [GB20, GR], metric: dram__sectors_op_write.sum}
- name: dram__bytes.sum
  metric: dram__bytes.sum
  overrides:
    - {chips: [GA10B, GB10B, GB10C, GB20B, GB20C], absent: this chip shares the system's memory and has no DRAM counters}
- name: dram__bytes.sum.per_second
  metric: dram__bytes.sum.per_second
  overrides:
    - {chips: [GA10B, GB10B, GB10C, GB20B, GB20C], absent: this chip shares the system's memory and has no DRAM counters}
- name: dram__bytes.sum.peak_sustained
  metric: dram__bytes.sum.peak_sustained
  overrides:
    - {chips: [GA10B, GB10B, GB10C, GB20B, GB20C], absent: this chip shares the system's memory and has no DRAM counters}
- name: dram__cycles_elapsed.avg.per_second
  metric: dram__cycles_elapsed.avg.per_second
  overrides:
    - {chips: [GA10B, GB10B, GB10C, GB20B, GB20C], absent: this chip shares the system's memory and has no DRAM counters}
- name: gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed
  metric: gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed
  overrides:
    - {chips: [GA10B, GB10B, GB10C, GB20B, GB20C], absent: this chip shares the system's memory and has no DRAM counters}
- name: sm__pipe_tensor_op_hmma_cycles_active.avg.pct_of_peak_sustained_active
  metric: sm__pipe_tensor_op_hmma_cycles_active.avg.pct_of_peak_sustained_active
  overrides:
    - {chips: [GB, GR], metric: sm__pipe_tensor_subpipe_hmma_cycles_active.avg.pct_of_peak_sustained_active}
- name: gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed
  metric: gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed
  overrides: [{chips: [GB20B@12.9], absent: "CUPTI 12.9 has no L2 counters for this chip, and 13.0 has"}]
- name: lts__d_atomic_input_cycles_active.avg.pct_of_peak_sustained_elapsed
  metric: lts__d_atomic_input_cycles_active.avg.pct_of_peak_sustained_elapsed
  overrides: [{chips: [GB20B@12.9], absent: "CUPTI 12.9 has no L2 counters for this chip, and 13.0 has"}]
- name: lts__d_atomic_input_cycles_active.max.pct_of_peak_sustained_elapsed
  metric: lts__d_atomic_input_cycles_active.max.pct_of_peak_sustained_elapsed
  overrides: [{chips: [GB20B@12.9], absent: "CUPTI 12.9 has no L2 counters for this chip, and 13.0 has"}]
- name: lts__t_bytes.sum
  metric: lts__t_bytes.sum
  overrides: [{chips: [GB20B@12.9], absent: "CUPTI 12.9 has no L2 counters for this chip, and 13.0 has"}]
- name: lts__t_bytes.sum.peak_sustained
  metric: lts__t_bytes.sum.peak_sustained
  overrides: [{chips: [GB20B@12.9], absent: "CUPTI 12.9 has no L2 counters for this chip, and 13.0 has"}]
- name: lts__t_sector_hit_rate.pct
  metric: lts__t_sector_hit_rate.pct
  overrides: [{chips: [GB20B@12.9], absent: "CUPTI 12.9 has no L2 counters for this chip, and 13.0 has"}]
- name: lts__t_sectors_aperture_sysmem_op_read.sum
  metric: lts__t_sectors_aperture_sysmem_op_read.sum
  overrides: [{chips: [GB20B@12.9], absent: "CUPTI 12.9 has no L2 counters for this chip, and 13.0 has"}]
- name: lts__t_sectors_aperture_sysmem_op_write.sum
  metric: lts__t_sectors_aperture_sysmem_op_write.sum
  overrides: [{chips: [GB20B@12.9], absent: "CUPTI 12.9 has no L2 counters for this chip, and 13.0 has"}]
- name: lts__t_sectors_op_atom.sum
  metric: lts__t_sectors_op_atom.sum
  overrides: [{chips: [GB20B@12.9], absent: "CUPTI 12.9 has no L2 counters for this chip, and 13.0 has"}]
- name: lts__t_sectors_op_read.sum
  metric: lts__t_sectors_op_read.sum
  overrides: [{chips: [GB20B@12.9], absent: "CUPTI 12.9 has no L2 counters for this chip, and 13.0 has"}]
- name: lts__t_sectors_op_red.sum
  metric: lts__t_sectors_op_red.sum
  overrides: [{chips: [GB20B@12.9], absent: "CUPTI 12.9 has no L2 counters for this chip, and 13.0 has"}]
- name: lts__t_sectors_op_write.sum
  metric: lts__t_sectors_op_write.sum
  overrides: [{chips: [GB20B@12.9], absent: "CUPTI 12.9 has no L2 counters for this chip, and 13.0 has"}]
- name: lts__t_sectors_srcunit_tex_op_read.sum
  metric: lts__t_sectors_srcunit_tex_op_read.sum
  overrides: [{chips: [GB20B@12.9], absent: "CUPTI 12.9 has no L2 counters for this chip, and 13.0 has"}]
- name: lts__t_sectors_srcunit_tex_op_write.sum
  metric: lts__t_sectors_srcunit_tex_op_write.sum
  overrides: [{chips: [GB20B@12.9], absent: "CUPTI 12.9 has no L2 counters for this chip, and 13.0 has"}]
- name: lts__throughput.avg.pct_of_peak_sustained_elapsed
  metric: lts__throughput.avg.pct_of_peak_sustained_elapsed
  overrides: [{chips: [GB20B@12.9], absent: "CUPTI 12.9 has no L2 counters for this chip, and 13.0 has"}]

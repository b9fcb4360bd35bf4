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

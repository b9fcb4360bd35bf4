id: PmSampling
title: Sampled counters
description: Estimates from the hardware sampler, in a run at full speed. Instructions leave out those that tracing adds.
sampled: true
rows:
  - {label: Duration, metric: gpu__time_duration.sum}
  - {label: DRAM read, metric: dram__bytes_read.sum}
  - {label: DRAM written, metric: dram__bytes_write.sum, help: "Lines are written when they leave the cache, which may be during a later launch."}
  - {name: dram_rate, label: DRAM rate, unit: byte/s, formula: (dram__bytes_read.sum + dram__bytes_write.sum) / duration * 1e9}
  - {name: dram_busy, label: DRAM rate of peak, unit: "%",
     formula: 100 * dram_rate / (device__attribute_memory_clock_rate * 2000 * device__attribute_global_memory_bus_width / 8)}
  - {label: SM activity, metric: sm__cycles_active.avg.pct_of_peak_sustained_elapsed, help: The share of the time in which an average SM had a warp.}
  - {label: Tensor activity, metric: sm__pipe_tensor_cycles_active_realtime.avg.pct_of_peak_sustained_elapsed}
  - {label: Occupancy, metric: sm__warps_active_realtime.avg.pct_of_peak_sustained_elapsed, help: "Of all warp slots, over the whole launch."}
  - {label: Instructions, metric: sm__inst_executed_realtime.sum, help: Counted for each warp.}

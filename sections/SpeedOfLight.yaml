id: SpeedOfLight
title: Speed of light
description: How close the kernel comes to the GPU's limits. A throughput is that of the busiest part of its unit, as a share of that part's peak.
sets: [basic, detailed, roofline, full]
rows:
  - {label: Duration, metric: gpu__time_duration.sum, help: From the start of the first block to the end of the last.}
  - {label: Elapsed cycles, metric: gpc__cycles_elapsed.max}
  - {label: SM active cycles, metric: sm__cycles_active.avg, help: Cycles in which an average SM had at least one warp.}
  - {label: SM clock, metric: gpc__cycles_elapsed.avg.per_second, help: Measured during the launch; gpucount never sets clocks.}
  - {label: DRAM clock, metric: dram__cycles_elapsed.avg.per_second}
  - {label: Compute throughput, metric: sm__throughput.avg.pct_of_peak_sustained_elapsed, help: The busiest pipeline or issue port of the SMs.}
  - {label: Memory throughput, metric: gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed, help: The busiest part of the path from L1 to DRAM.}
  - {label: DRAM throughput, metric: gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed}
  - {label: L1 throughput, metric: l1tex__throughput.avg.pct_of_peak_sustained_elapsed}
  - {label: L2 throughput, metric: lts__throughput.avg.pct_of_peak_sustained_elapsed}
  - name: limiting_unit
    label: Limited by
    help: The busiest unit, or latency where none reaches 40% of its peak.
    largest:
      SM: compute_throughput
      DRAM: dram_throughput
      L2: lts__throughput.avg.pct_of_peak_sustained_elapsed
      L1: l1tex__throughput.avg.pct_of_peak_sustained_elapsed
      latency: 40
findings:
  - id: memory_bound
    title: Memory bound
    when: memory_throughput >= 60 and memory_throughput > compute_throughput
    weight: (memory_throughput - compute_throughput) / 2
    evidence: Memory runs at {memory_throughput} of its peak and compute at {compute_throughput}; the busiest unit is {limiting_unit}.
    advice: Move fewer bytes. Fuse kernels that pass data through memory, reuse it in registers or shared memory, or store it in a narrower type.
  - id: compute_bound
    title: Compute bound
    when: compute_throughput >= 60 and compute_throughput >= memory_throughput
    weight: (compute_throughput - memory_throughput) / 2
    evidence: Compute runs at {compute_throughput} of its peak and memory at {memory_throughput}.
    advice: Run fewer or cheaper instructions. ComputeWorkloadAnalysis names the busiest pipeline; lower precision or tensor cores may relieve it.

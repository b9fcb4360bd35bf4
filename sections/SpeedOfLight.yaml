id: SpeedOfLight
title: Speed of light
description: How close the kernel comes to the GPU's limits. A throughput is that of the busiest part of its unit, as a share of that part's peak.
sets: [basic, detailed, roofline, full]
rows:
  - {label: Duration, metric: gpu__time_duration.sum, help: From the start of the first block to the end of the last.}
  - {label: Elapsed cycles, metric: gpc__cycles_elapsed.max}
  - {label: SM active cycles, metric: sm__cycles_active.avg, help: Cycles in which an average SM had at least one warp.}
  - {label: Busiest SM's active cycles, metric: sm__cycles_active.max}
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
      DRAM: dram_busy_or_zero
      L2: lts__throughput.avg.pct_of_peak_sustained_elapsed
      L1: l1tex__throughput.avg.pct_of_peak_sustained_elapsed
      latency: 40
findings:
  - id: memory_bound
    title: Memory bound, near the limit of DRAM
    verdict: true
    when: dram_busy_or_zero >= 70 and memory_throughput > compute_throughput
    weight: (memory_throughput - compute_throughput) / 2
    gain: 92 / memory_throughput
    assumes: the same bytes move at 92% of the peak, which is about the most that is reached.
    hides: [leading_stall, l1_bound, l2_bound, low_occupancy]
    evidence: DRAM runs at {dram_throughput} of its peak.
    advice: There is little to gain while it moves these bytes. Only fusing it with its neighbours, or a narrower type, moves fewer.
  - id: compute_bound
    title: Compute bound, near the limit of the SMs
    verdict: true
    when: compute_throughput >= 70 and compute_throughput >= max(memory_throughput, l1_busy)
    weight: max(0, compute_throughput - memory_throughput) / 2
    gain: min(1.25, 92 / compute_throughput)
    assumes: the same instructions run at 92% of the peak.
    hides: [leading_stall, l1_bound, l2_bound, low_occupancy]
    deeper: [ComputeWorkloadAnalysis, WarpStateStats, InstructionStats]
    evidence: The busiest part of the SMs runs at {compute_throughput} of its peak.
    advice: There is little to gain while it runs these instructions.
  - id: l1_bound
    title: Limited by L1 and shared memory
    when: l1_busy >= 70 and l1_busy >= l2_busy
    weight: 15
    hides: [latency_bound, leading_stall, low_occupancy]
    deeper: [MemoryWorkloadAnalysis]
    evidence: L1, which is also the shared memory, runs at {l1_busy} of its peak, and compute at {compute_throughput}.
    advice: Fewer or wider accesses, and keeping values in registers, relieve it.
  - id: l2_bound
    title: Limited by L2
    when: l2_busy >= 70 and l2_busy > l1_busy
    weight: 15
    hides: [latency_bound, leading_stall, low_occupancy]
    deeper: [MemoryWorkloadAnalysis]
    evidence: L2 runs at {l2_busy} of its peak, and compute at {compute_throughput}.
    advice: Wider accesses, and reusing data in shared memory or registers, relieve it.
  - id: latency_bound
    title: No unit is busy
    when: max(compute_throughput, memory_throughput) < 40 and duration >= 10000
    weight: 5
    deeper: [MemoryWorkloadAnalysis, SchedulerStats, WarpStateStats]
    evidence: Compute runs at {compute_throughput} of its peak and memory at {memory_throughput}.
    advice: Its warps mostly wait.
  - id: idle_sms
    title: The SMs have no work for much of the time
    # A launch itself takes a few microseconds.
    when: sm__cycles_active.max < 0.6 * gpc__cycles_elapsed.max and duration >= 50000
    weight: 100 * (1 - sm__cycles_active.max / gpc__cycles_elapsed.max)
    hides: [latency_bound]
    evidence: Of {gpc__cycles_elapsed.max}, the busiest SM works for {sm__cycles_active.max}.
    advice: >-
      The time between kernels lowers every throughput. It goes to starting each one, and in a range to copies and to waits
      for the host. Look at the kernels one by one, or run an overview to see what the host does.
  - id: uneven_sms
    title: Some SMs work much longer than others
    when: sm__cycles_active.max >= 1.3 * sm__cycles_active.avg and duration >= 10000
    weight: 100 * (1 - sm__cycles_active.avg / sm__cycles_active.max)
    gain: min(sm__cycles_active.max / sm__cycles_active.avg, 92 / max(compute_throughput, memory_throughput))
    assumes: every SM gets an equal part of the work, until a unit is busy.
    hides: [latency_bound, leading_stall]
    evidence: The busiest SM works for {sm__cycles_active.max}, and an average one for {sm__cycles_active.avg}.
    advice: Give the blocks equal work, split the long ones, or start them first.

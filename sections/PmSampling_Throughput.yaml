id: PmSampling_Throughput
title: Sampled throughputs
description: Estimates of the speed of light from the hardware sampler. A sampled throughput has fewer parts than a replayed one.
sampled: true
rows:
  - name: sampled_compute_throughput
    label: Compute throughput
    metric: TriageCompute.sm__throughput.avg.pct_of_peak_sustained_elapsed
    overrides:
      - {chips: [GA100, GB110, GB20], absent: "this chip cannot sample it in one pass; --budget replays kernels for it"}
      - {chips: [GB10B, GB10C], metric: TriageTop.sm__throughput.avg.pct_of_peak_sustained_elapsed}
      - {chips: [GA, AD], metric: TriageSCG.sm__throughput.avg.pct_of_peak_sustained_elapsed}
      - {chips: [TU], metric: SM.TriageA.sm__throughput.avg.pct_of_peak_sustained_elapsed}
  - name: sampled_l1_throughput
    label: L1 throughput
    metric: SM_A.TriageCompute.l1tex__throughput.avg.pct_of_peak_sustained_elapsed
    overrides:
      - {chips: [GA100, GB20], absent: "this chip cannot sample it in one pass; --budget replays kernels for it"}
      - {chips: [GB10B, GB10C], metric: SM_A.TriageTop.l1tex__throughput.avg.pct_of_peak_sustained_elapsed}
      - {chips: [GA, AD], metric: SM_A.TriageSCG.l1tex__throughput.avg.pct_of_peak_sustained_elapsed}
      - {chips: [TU], metric: SM.TriageA.l1tex__throughput.avg.pct_of_peak_sustained_elapsed}
  - name: sampled_l2_throughput
    label: L2 throughput
    metric: LTS.TriageCompute.lts__throughput.avg.pct_of_peak_sustained_elapsed
    overrides:
      - {chips: [GA100, GB20], absent: "this chip cannot sample it in one pass; --budget replays kernels for it"}
      - {chips: [GB10B, GB10C], metric: LTS.TriageTop.lts__throughput.avg.pct_of_peak_sustained_elapsed}
      - {chips: [GA, AD], metric: LTS.TriageSCG.lts__throughput.avg.pct_of_peak_sustained_elapsed}
      - {chips: [TU], metric: LTS.TriageA.lts__throughput.avg.pct_of_peak_sustained_elapsed}
  - {name: sampled_dram_throughput, label: DRAM throughput, metric: dram_busy}
  - name: sampled_memory_throughput
    label: Memory throughput
    unit: "%"
    formula: max(sampled_dram_throughput, sampled_l2_throughput, sampled_l1_throughput)
    overrides:
      - {chips: [GA10B, GB10B, GB10C, GB20B, GB20C], formula: "max(sampled_l2_throughput, sampled_l1_throughput)"}

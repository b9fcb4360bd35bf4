# How the ncu dialect differs from gpucount's own command line and output. A flag that is not listed
# is gpucount's. src/cli/dialect/flags.rs says what an action can be.
flags:
  - {names: [-v, --version], does: "@version"}
  - {names: [-o, --export], values: {"*": "@export={}"}}
  - {names: [-i, --import], values: {"*": "@import={}"}}
  - {names: [-p, --port, --max-connections, --hostname], values: {"*": "refuse: there is no remote mode; run gpucount on the GPU's machine"}}
  - {names: [--mode], values: {launch-and-attach: "", "*": "refuse: gpucount always starts the program itself"}}
  - {names: [--config-file], values: {"off": "", "no": "", "0": "", "*": "refuse: put the flags on the command line"}}
  - {names: [--config-file-path], values: {"*": "refuse: put the flags on the command line"}}

  - {names: [--kernel-regex], values: {"*": "--kernel-name=regex:{}"}}
  - {names: [--kernel-regex-base], values: {"*": "--kernel-name-base={}"}}
  - {names: [--kernel-base], values: {"*": "--kernel-name-base={} --print-kernel-base={}"}}
  - {names: [--filter-mode], values: {per-gpu: "refuse: use --devices with one run for each GPU", "*": "--filter-mode={}"}}
  - {names: [--range-filter], values: {"*": "refuse: use --nvtx-include with -s and -c"}}
  - {names: [--native-include, --native-exclude, --python-include, --python-exclude], values: {"*": "refuse: put an NVTX range around the calls, and use --nvtx-include"}}
  - {names: [--target-processes-filter], values: {"*": "refuse: use -k, or --target-processes application-only"}}
  - {names: [--nvtx-push-pop-scope], values: {"*": "ignore: a range counts for the launches of every thread"}}
  - {names: [--rename-kernels, --rename-kernels-export, --rename-kernels-path], values: {"*": "ignore: kernels keep their names"}}

  - names: [--section]
    values:
      "*": "--section={}"
      Nvlink: "ignore: gpucount has no NVLink sections; --metrics regex:^nvl collects those counters"
      Nvlink_Tables: "ignore: gpucount has no NVLink sections; --metrics regex:^nvl collects those counters"
      Nvlink_Topology: "ignore: gpucount has no NVLink sections; --metrics regex:^nvl collects those counters"
      NumaAffinity: "ignore: gpucount has no such section"
      C2CLink: "ignore: gpucount has no such section"
      WorkloadDistribution: "ignore: gpucount has no such section; SpeedOfLight finds uneven SMs"
      PmSampling_WarpStates: "ignore: gpucount has no such section; WarpStateStats has the totals"
  - {names: [--set], values: {pmsampling: "--section=PmSampling", nvlink: "refuse: use --metrics regex:^nvl", none: "", "*": "--set={}"}}
  - {names: [--section-folder-recursive], values: {"*": "refuse: give --section-folder for each folder of gpucount's own YAML sections"}}
  - {names: [--section-folder-restore], does: "ignore: the built-in sections cannot change"}
  - {names: [--rule], values: {"*": "ignore: findings come with their sections"}}
  - {names: [--app-replay-buffer], values: {"*": "ignore: passes are kept on disk"}}
  - {names: [--app-replay-match, --app-replay-mode], values: {"*": "ignore: launches are matched by kernel, shape and order, and one that does not match reads n/a"}}
  - {names: [--range-replay-options], values: {"*": "ignore: a range that cannot be replayed says so"}}
  - {names: [--pipeline-boost-state], values: {"*": "ignore: gpucount changes no device setting"}}
  - {names: [--communicator], values: {none: "", "*": "refuse: run one gpucount for each rank, with --replay-mode app-range"}}
  - {names: [--communicator-tcp-num-peers, --communicator-num-peers, --communicator-tcp-hostname, --communicator-tcp-port, --lockstep-nvtx-include, --lockstep-nvtx-exclude],
     values: {"*": "refuse: run one gpucount for each rank, with --replay-mode app-range"}}
  - {names: [--lockstep-kernel-launch], does: "refuse: run one gpucount for each rank, with --replay-mode app-range"}
  - {names: [--pm-sampling-interval], values: {"0": "", "*": "--pm-sampling-interval={}"}}
  - {names: [--pm-sampling-buffer-size], values: {"*": "ignore: the sampler works in bursts that fit its buffer"}}
  - {names: [--pm-sampling-max-passes], values: {"*": "ignore: the sampler's passes take turns in one run"}}
  - {names: [--disable-pm-warp-sampling], does: "ignore: warp states are not sampled over time"}
  - {names: [--warp-sampling-interval], values: {"*": "--sampling-interval={}"}}
  - {names: [--warp-sampling-max-passes], values: {"*": "--sampling-max-passes={}"}}
  - {names: [--warp-sampling-buffer-size], values: {"*": "--sampling-buffer-size={}"}}
  - {names: [--disable-extra-suffixes], does: "ignore: a full metric name gets no other suffixes"}
  - {names: [--call-stack], does: "ignore: `gpucount overview --call-stack` has the call stacks"}
  - {names: [--call-stack-type], values: {"*": "ignore: `gpucount overview --call-stack` has the call stacks"}}
  - {names: [--support-32bit, --injection-path-32, --injection-path-64, --preload-library], values: {"*": "refuse: gpucount brings its own agent, for 64-bit programs; use LD_PRELOAD for other libraries"}}
  - {names: [--null-stdin], does: "refuse: redirect the input, with < /dev/null"}
  - {names: [--forward-signals], does: "ignore: a signal to gpucount ends the program and keeps the results"}

  - {names: [--page], values: {all: "--page=details @details", session: "refuse: --format json has the command, the GPU and the passes", "*": "--page={} @details"}}
  - {names: [--print-summary], values: {per-gpu: "--print-summary=per-kernel", per-nvtx: "refuse: use --replay-mode range, or `gpucount overview`", "*": "--print-summary={}"}}
  - {names: [--print-details], values: {header: "", body: "@tables", all: "@tables"}}
  - {names: [--details-all], does: "@tables"}
  - {names: [--print-source], values: {"cuda,sass": "--print-source=cuda @sass", ptx: "refuse: use cuda or sass", "*": "--print-source={}"}}
  - {names: [--resolve-source-file], values: {"*": "refuse: name its folder with --source-folders"}}
  - {names: [--print-metric-name], values: {label: "", name: "@names", label-name: "@names"}}
  - {names: [--print-metric-instances], values: {none: "", "*": "ignore: only totals are kept; .min and .max give the extremes"}}
  - {names: [--print-nvtx-rename], values: {none: "", "*": "ignore: kernels keep their names"}}
  - {names: [--print-fp], does: "@fractions"}
  - {names: [--print-rule-details, --print-metric-attribution], does: "ignore: each finding has its evidence"}
  - {names: [--quiet], does: "@quiet"}
  - {names: [--open-in-ui], does: "ignore: `gpucount report --format html` makes a page"}

  - {names: [--list-sets], does: "@list=sets"}
  - {names: [--list-sections], does: "@list=sections"}
  - {names: [--list-chips], does: "@list=chips"}
  - {names: [--list-rules], does: "@list=rules"}
  - {names: [--list-metrics], does: "@list=collected"}
  - {names: [--query-metrics], does: "@list=metrics"}
  - {names: [--query-metrics-mode], values: {base: "@list=metrics", suffix: "@list=metrics @suffixes", all: "@list=metrics @suffixes"}}
  - {names: [--query-metrics-collection], values: {profiling: "@list=metrics", pmsampling: "@list=metrics @sampled", "*": "refuse: use `gpucount list counters`"}}
  - {names: [--chip, --chips], values: {"*": "@chip={}"}}

# The rows of each section, by label. A section that is not here keeps its own. `more` is collected
# only for this dialect, and `tables` are for --print-details body.
sections:
  SpeedOfLight:
    title: GPU Speed Of Light Throughput
    rows:
      DRAM Frequency: dram__cycles_elapsed.avg.per_second
      SM Frequency: gpc__cycles_elapsed.avg.per_second
      Elapsed Cycles: gpc__cycles_elapsed.max
      Memory Throughput: gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed
      DRAM Throughput: gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed
      Duration: gpu__time_duration.sum
      L1/TEX Cache Throughput: l1tex__throughput.avg.pct_of_peak_sustained_elapsed
      L2 Cache Throughput: lts__throughput.avg.pct_of_peak_sustained_elapsed
      SM Active Cycles: sm__cycles_active.avg
      Compute (SM) Throughput: sm__throughput.avg.pct_of_peak_sustained_elapsed
    tables:
      GPU Throughput:
        Compute (SM) Throughput: sm__throughput.avg.pct_of_peak_sustained_elapsed
        Memory Throughput: gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed
  ComputeWorkloadAnalysis:
    title: Compute Workload Analysis
    rows:
      Executed Ipc Active: sm__inst_executed.avg.per_cycle_active
      Executed Ipc Elapsed: sm__inst_executed.avg.per_cycle_elapsed
    more:
      Issue Slots Busy: sm__inst_issued.avg.pct_of_peak_sustained_active
      SM Busy: sm__instruction_throughput.avg.pct_of_peak_sustained_active
    tables:
      Pipe Utilization (% of active cycles):
        {ALU: pipe_alu, FMA: pipe_fma, FP64: pipe_fp64, Tensor (All): pipe_tensor, LSU: pipe_lsu, XU: pipe_xu, TEX: pipe_tex}
  MemoryWorkloadAnalysis:
    title: Memory Workload Analysis
    rows:
      Memory Throughput: dram__bytes.sum.per_second
      L1/TEX Hit Rate: l1tex__t_sector_hit_rate.pct
      L2 Hit Rate: lts__t_sector_hit_rate.pct
    more:
      Mem Busy: gpu__compute_memory_access_throughput.avg.pct_of_peak_sustained_elapsed
      Max Bandwidth: gpu__compute_memory_request_throughput.avg.pct_of_peak_sustained_elapsed
      Mem Pipes Busy: sm__memory_throughput.avg.pct_of_peak_sustained_elapsed
  SchedulerStats:
    title: Scheduler Statistics
    rows:
      One or More Eligible: issue_active
      No Eligible: issue_idle
      Active Warps Per Scheduler: smsp__warps_active.avg.per_cycle_active
      Eligible Warps Per Scheduler: smsp__warps_eligible.avg.per_cycle_active
  WarpStateStats:
    title: Warp State Statistics
    rows:
      Warp Cycles Per Issued Instruction: cycles_per_issue
      Avg. Active Threads Per Warp: active_threads
      Avg. Not Predicated Off Threads Per Warp: unpredicated_threads
    tables:
      Warp State (All Cycles):
        Stall Long Scoreboard: stall_long_scoreboard
        Stall Short Scoreboard: stall_short_scoreboard
        Stall Barrier: stall_barrier
        Stall Wait: stall_wait
        Stall Math Pipe Throttle: stall_math_pipe_throttle
        Stall LG Throttle: stall_lg_throttle
        Stall MIO Throttle: stall_mio_throttle
        Stall Tex Throttle: stall_tex_throttle
        Stall Branch Resolving: stall_branch_resolving
        Stall No Instruction: stall_no_instruction
        Stall Membar: stall_membar
        Stall Drain: stall_drain
        Stall Dispatch Stall: stall_dispatch_stall
        Stall Sleeping: stall_sleeping
        Stall Misc: stall_misc
        Stall Not Selected: stall_not_selected
        Selected: stall_selected
  InstructionStats:
    title: Instruction Statistics
    rows:
      Executed Instructions: smsp__inst_executed.sum
      Issued Instructions: smsp__inst_issued.sum
  LaunchStats:
    title: Launch Statistics
    rows:
      Block Size: launch__block_size
      Cluster Size: launch__cluster_size
      Grid Size: launch__grid_size
      Registers Per Thread: launch__registers_per_thread
      Dynamic Shared Memory Per Block: launch__shared_mem_per_block_dynamic
      Static Shared Memory Per Block: launch__shared_mem_per_block_static
      "# SMs": launch__sm_count
      Threads: launch__thread_count
      Waves Per SM: launch__waves_per_multiprocessor
  Occupancy:
    title: Occupancy
    rows:
      Block Limit SM: launch__occupancy_limit_blocks
      Block Limit Registers: launch__occupancy_limit_registers
      Block Limit Shared Mem: launch__occupancy_limit_shared_mem
      Block Limit Warps: launch__occupancy_limit_warps
      Theoretical Occupancy: theoretical_occupancy
      Achieved Occupancy: sm__warps_active.avg.pct_of_peak_sustained_active
      Achieved Active Warps Per SM: sm__warps_active.avg.per_cycle_active
  SourceCounters:
    title: Source Counters
    rows:
      Branch Instructions: smsp__inst_executed_op_branch.sum
      Branch Efficiency: smsp__sass_average_branch_targets_threads_uniform.pct
    more:
      Avg. Divergent Branches: smsp__sass_branch_targets_threads_divergent.avg

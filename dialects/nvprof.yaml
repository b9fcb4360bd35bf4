# How the nvprof dialect differs from gpucount's own command line. A flag that is not listed is
# gpucount's. src/cli/dialect/flags.rs says what an action can be.
flags:
  - {names: [-V, --version], does: "@version"}
  - {names: [-m, --metrics], values: {all: "@all-metrics", "*": "--metrics={}"}}
  - {names: [-e, --events], values: {all: "@all-events", "*": "--metrics={} @events={}"}}
  - {names: [--analysis-metrics], does: "--set=full"}
  - {names: [--source-level-analysis], values: {"*": "refuse: use `gpucount --page source` without the dialect"}}
  - {names: [--kernels], values: {"*": "@kernels={}"}}
  - {names: [--devices], values: {all: "", "*": "--devices={}"}}
  - {names: [--replay-mode], values: {disabled: "ignore: a request that fits one pass is never replayed", "*": "--replay-mode={}"}}
  - {names: [--event-collection-mode], values: {kernel: "", "*": "refuse: use `gpucount --replay-mode sampled`"}}
  - {names: [--aggregate-mode], values: {"on": "", "*": "refuse: only totals are kept; a metric's .min and .max give the extremes"}}
  - {names: [--concurrent-kernels], values: {"on": "", "off": "@serial"}}
  - {names: [--profile-child-processes], does: "--target-processes=all"}
  - {names: [--profile-all-processes], does: "refuse: gpucount always starts the program itself"}
  - {names: [--profile-api-trace], values: {none: "@no-api", all: "", "*": "ignore: runtime and driver calls are both traced"}}
  - {names: [--unified-memory-profiling], values: {"off": "", "*": "@unified"}}
  - {names: [-t, --timeout], values: {"*": "refuse: use --pass-timeout, which ends a timing run after that long"}}
  - {names: [--trace], values: {gpu: "@no-api", "*": ""}}
  - {names: [--cpu-profiling, --system-profiling, --openacc-profiling, --openmp-profiling, --cpu-thread-tracing, --track-memory-allocations],
     values: {"off": "", "*": "ignore: gpucount does not record that; `gpucount overview --trace osrt --call-stack` shows the host's side"}}
  - {names: [--dependency-analysis], does: "ignore: `gpucount overview` says what the GPU waits for"}
  - {names: [--device-buffer-size, --device-cdp-buffer-size, --profiling-semaphore-pool-size], values: {"*": "ignore: CUPTI sizes its buffers"}}
  - {names: [--annotate-mpi, --process-name, --context-name, --stream-name], values: {"*": "ignore: -o takes %q{VAR} to name each rank's report"}}
  - {names: [--skip-kernel-replay-save-restore], values: {"*": "ignore: memory is always restored"}}

  - {names: [-o, --export-profile, --output-profile], values: {"*": "@export={}"}}
  - {names: [-i, --import-profile], values: {"*": "@import={}"}}
  - {names: [-u, --normalized-time-unit], values: {auto: "", col: "", s: "@unit=s", ms: "@unit=ms", us: "@unit=us", ns: "@unit=ns"}}
  - {names: [--demangling], values: {"on": "", "off": "--print-kernel-base=mangled"}}
  - {names: [--print-gpu-trace], does: "@gpu-trace"}
  - {names: [--print-api-trace], does: "@api-trace"}
  - {names: [--print-gpu-summary], does: "@gpu-summary"}
  - {names: [--print-api-summary], does: "@api-summary"}
  - {names: [-s, --print-summary, --print-summary-per-gpu], does: "@gpu-summary @api-summary"}
  - {names: [--print-nvlink-topology, --print-pci-topology, --print-openacc-summary, --print-openacc-trace, --print-openmp-summary, --print-dependency-analysis-trace],
     does: "ignore: gpucount does not record that"}
  - {names: [--quiet], does: "@quiet"}
  - {names: [--query-metrics], does: "@list=metrics"}
  - {names: [--query-events], does: "@list=events"}

# nvprof gives these as fractions of one.
fractions: [achieved_occupancy]

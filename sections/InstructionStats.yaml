id: InstructionStats
title: Instructions
description: How many instructions ran, and of which kinds. The kinds are counted for each thread that was not predicated off.
sets: [full]
rows:
  - {label: Warp instructions executed, metric: smsp__inst_executed.sum}
  - {label: Warp instructions issued, metric: smsp__inst_issued.sum, help: More than were executed where some had to be issued again.}
  - {label: For each warp, metric: smsp__average_inst_executed_per_warp.ratio}
  - {label: FP16, metric: sm__sass_thread_inst_executed_op_fp16_pred_on.sum}
  - {label: FP32, metric: sm__sass_thread_inst_executed_op_fp32_pred_on.sum}
  - {label: FP64, metric: sm__sass_thread_inst_executed_op_fp64_pred_on.sum}
  - {label: Integer, metric: sm__sass_thread_inst_executed_op_integer_pred_on.sum}
  - {label: Conversion, metric: sm__sass_thread_inst_executed_op_conversion_pred_on.sum}
  - {label: Memory, metric: sm__sass_thread_inst_executed_op_memory_pred_on.sum}
  - {label: Control, metric: sm__sass_thread_inst_executed_op_control_pred_on.sum}
  - {label: Between threads, metric: sm__sass_thread_inst_executed_op_inter_thread_communication_pred_on.sum}
  - {label: Elapsed SM cycles, metric: sm__cycles_elapsed.max}
  - {label: Tensor cores busy with 16-bit inputs, metric: sm__pipe_tensor_op_hmma_cycles_active.avg.pct_of_peak_sustained_active}

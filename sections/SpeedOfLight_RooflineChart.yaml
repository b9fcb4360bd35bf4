id: SpeedOfLight_RooflineChart
title: Roofline
description: Arithmetic against traffic. With few operations for each byte a kernel is held to a level's bandwidth, and with many to the arithmetic peak.
sets: [detailed, roofline, full]
rows:
  - {name: flop_fp64, label: FP64 operations, unit: flop, help: A fused multiply-add counts as two.,
     formula: sm__sass_thread_inst_executed_op_dadd_pred_on.sum + sm__sass_thread_inst_executed_op_dmul_pred_on.sum + 2 * sm__sass_thread_inst_executed_op_dfma_pred_on.sum}
  - name: flop_fp32
    label: FP32 operations
    unit: flop
    formula: flop_fp32_single
    overrides:
      - {chips: [GB10B, GB10C], metric: flop_fp32_single}
      - chips: [GB1, GR]
        formula: flop_fp32_single + 2 * sm__sass_thread_inst_executed_op_fadd2_pred_on.sum + 2 * sm__sass_thread_inst_executed_op_fmul2_pred_on.sum + 4 * sm__sass_thread_inst_executed_op_ffma2_pred_on.sum
  - {name: flop_fp16, label: FP16 operations, unit: flop, help: Both halves of each instruction count. The compiler also uses these instructions to load constants.,
     formula: 2 * (sm__sass_thread_inst_executed_op_hadd_pred_on.sum + sm__sass_thread_inst_executed_op_hmul_pred_on.sum + 2 * sm__sass_thread_inst_executed_op_hfma_pred_on.sum)}
  - name: flop_tensor
    label: Tensor operations
    unit: flop
    help: "With FP16, BF16 or TF32 inputs."
    formula: sm__ops_path_tensor_src_fp16_dst_fp16.sum + sm__ops_path_tensor_src_fp16_dst_fp32.sum + sm__ops_path_tensor_src_bf16_dst_fp32.sum + sm__ops_path_tensor_src_tf32_dst_fp32.sum
    overrides:
      - {chips: [TU11, GV], absent: this chip has no tensor cores that it counts}
      - {chips: [TU], formula: sm__ops_path_tensor_src_fp16_dst_fp16.sum + sm__ops_path_tensor_src_fp16_bf16_tf32_dst_fp32.sum}
      - {chips: [GH], formula: sm__ops_path_tensor_src_fp16.sum + sm__ops_path_tensor_src_bf16_dst_fp32.sum + sm__ops_path_tensor_src_tf32_dst_fp32.sum}
  - name: flop_tensor_fp64
    label: FP64 tensor operations
    unit: flop
    formula: sm__ops_path_tensor_src_fp64.sum
    overrides:
      - {chips: [TU, GV], absent: this chip has no FP64 tensor cores}
  - name: flop_tensor_fp8
    label: FP8 tensor operations
    unit: flop
    help: GB100 counts FP6, and FP4 without block scaling, here too.
    absent: this chip has no FP8 tensor cores
    overrides:
      - {chips: [AD, GH], formula: sm__ops_path_tensor_src_fp8.sum}
      - {chips: [GB10], formula: sm__ops_path_tensor_src_fp4_fp6_fp8_dst_fp16.sum + sm__ops_path_tensor_src_fp4_fp6_fp8_dst_fp32.sum}
      - {chips: [GB, GR], formula: sm__ops_path_tensor_src_fp8_dst_fp16.sum + sm__ops_path_tensor_src_fp8_dst_fp32.sum}
  - name: flop_tensor_int8
    label: INT8 tensor operations
    unit: flop
    formula: sm__ops_path_tensor_src_int8.sum
    overrides:
      - {chips: [TU11, GV], absent: this chip has no INT8 tensor cores}
  - name: flop_tensor_fp4
    label: FP4 tensor operations
    unit: flop
    help: With FP6 where the chip counts them together.
    absent: this chip has no FP4 tensor cores
    overrides:
      - {chips: [GB10], formula: sm__ops_path_tensor_src_fp4_dst_fp32.sum}
      - {chips: [GB, GR], formula: sm__ops_path_tensor_src_fp4_dst_fp32.sum + sm__ops_path_tensor_src_fp4_fp6_dst_fp16.sum + sm__ops_path_tensor_src_fp4_fp6_dst_fp32.sum}
  - {name: rate_fp64, label: FP64 rate, unit: flop/s, formula: flop_fp64 / duration * 1e9}
  - {name: rate_fp32, label: FP32 rate, unit: flop/s, formula: flop_fp32 / duration * 1e9}
  - {name: rate_fp16, label: FP16 rate, unit: flop/s, formula: flop_fp16 / duration * 1e9}
  - {name: rate_tensor, label: Tensor rate, unit: flop/s, formula: flop_tensor / duration * 1e9}
  - {name: rate_tensor_fp64, label: FP64 tensor rate, unit: flop/s, formula: flop_tensor_fp64 / duration * 1e9}
  - {name: rate_tensor_fp8, label: FP8 tensor rate, unit: flop/s, formula: flop_tensor_fp8 / duration * 1e9}
  - {name: rate_tensor_int8, label: INT8 tensor rate, unit: flop/s, formula: flop_tensor_int8 / duration * 1e9}
  - {name: rate_tensor_fp4, label: FP4 tensor rate, unit: flop/s, formula: flop_tensor_fp4 / duration * 1e9}
  - {name: peak_fp64, label: FP64 peak, unit: flop/s, formula: 2 * sm__sass_thread_inst_executed_op_dfma_pred_on.sum.peak_sustained * sm_clock}
  - {name: peak_fp32, label: FP32 peak, unit: flop/s, formula: 2 * sm__sass_thread_inst_executed_op_ffma_pred_on.sum.peak_sustained * sm_clock}
  - {name: peak_fp16, label: FP16 peak, unit: flop/s, formula: 4 * sm__sass_thread_inst_executed_op_hfma_pred_on.sum.peak_sustained * sm_clock}
  - name: peak_tensor
    label: Tensor peak
    unit: flop/s
    help: For dense FP16 inputs at the measured clock.
    formula: sm__ops_path_tensor_src_fp16_dst_fp16_sparsity_off.sum.peak_sustained * sm_clock
    overrides:
      - {chips: [TU11, GV], absent: this chip has no tensor cores that it counts}
      - {chips: [TU], formula: sm__ops_path_tensor_src_fp16_dst_fp16.sum.peak_sustained * sm_clock}
      - {chips: [GB2], formula: sm__ops_path_tensor_op_hmma_src_fp16_dst_fp16_sparsity_off.sum.peak_sustained * sm_clock}
      - {chips: [GB1, GR], formula: sm__ops_path_tensor_op_utchmma_src_fp16_dst_fp16_sparsity_off.sum.peak_sustained * sm_clock}
      - {chips: [GH], formula: sm__ops_path_tensor_op_hgmma_src_fp16_sparsity_off.sum.peak_sustained * sm_clock}
  - name: peak_tensor_fp64
    label: FP64 tensor peak
    unit: flop/s
    formula: sm__ops_path_tensor_src_fp64.sum.peak_sustained * sm_clock
    overrides:
      - {chips: [TU, GV], absent: this chip has no FP64 tensor cores}
  - name: peak_tensor_fp8
    label: FP8 tensor peak
    unit: flop/s
    absent: this chip has no FP8 tensor cores
    overrides:
      - {chips: [AD, GH], formula: sm__ops_path_tensor_src_fp8_sparsity_off.sum.peak_sustained * sm_clock}
      - {chips: [GB10], formula: sm__ops_path_tensor_op_utcqmma_src_fp4_fp6_fp8_dst_fp16_sparsity_off.sum.peak_sustained * sm_clock}
      - {chips: [GB11, GR], formula: sm__ops_path_tensor_op_utcqmma_src_fp8_dst_fp16_sparsity_off.sum.peak_sustained * sm_clock}
      - {chips: [GB2], formula: sm__ops_path_tensor_src_fp8_dst_fp16_sparsity_off.sum.peak_sustained * sm_clock}
  - name: peak_tensor_int8
    label: INT8 tensor peak
    unit: flop/s
    formula: sm__ops_path_tensor_src_int8_sparsity_off.sum.peak_sustained * sm_clock
    overrides:
      - {chips: [TU11, GV], absent: this chip has no INT8 tensor cores}
      - {chips: [TU], formula: sm__ops_path_tensor_src_int8.sum.peak_sustained * sm_clock}
      - {chips: [GH], formula: sm__ops_path_tensor_op_igmma_src_int8_sparsity_off.sum.peak_sustained * sm_clock}
      - {chips: [GB10], formula: sm__ops_path_tensor_op_utcimma_src_int8_sparsity_off.sum.peak_sustained * sm_clock}
      - {chips: [GB, GR], formula: sm__ops_path_tensor_op_imma_src_int8_sparsity_off.sum.peak_sustained * sm_clock}
  - name: peak_tensor_fp4
    label: FP4 tensor peak
    unit: flop/s
    absent: this chip has no FP4 tensor cores
    overrides:
      - {chips: [GB1, GR], formula: sm__ops_path_tensor_op_utcomma_src_fp4_dst_fp32_sparsity_off.sum.peak_sustained * sm_clock}
      - {chips: [GB2], formula: sm__ops_path_tensor_src_fp4_dst_fp32_sparsity_off.sum.peak_sustained * sm_clock}
  - {name: bytes_dram, label: DRAM traffic, metric: dram__bytes.sum}
  - {name: bytes_l2, label: L2 traffic, metric: lts__t_bytes.sum}
  - {name: bytes_l1, label: L1 traffic, metric: l1tex__t_bytes.sum}
  - {name: bandwidth_dram, label: DRAM peak, unit: byte/s, formula: dram__bytes.sum.peak_sustained * dram__cycles_elapsed.avg.per_second}
  - {name: bandwidth_l2, label: L2 peak, unit: byte/s, help: What its tags can look up; the paths to the SMs are narrower., formula: lts__t_bytes.sum.peak_sustained * lts__cycles_elapsed.avg.per_second}
  - {name: bandwidth_l1, label: L1 peak, unit: byte/s, help: One line of 128 bytes in each cycle of each SM., formula: 128 * launch__sm_count * sm_clock}
  - {name: intensity_dram, label: Intensity at DRAM, unit: flop/byte, formula: (flop_fp64 + flop_fp32 + flop_fp16 + flop_all_tensor) / bytes_dram}
  - {name: intensity_l2, label: Intensity at L2, unit: flop/byte, formula: (flop_fp64 + flop_fp32 + flop_fp16 + flop_all_tensor) / bytes_l2}
  - {name: intensity_l1, label: Intensity at L1, unit: flop/byte, formula: (flop_fp64 + flop_fp32 + flop_fp16 + flop_all_tensor) / bytes_l1}
values:
  - {name: flop_fp32_single,
     formula: sm__sass_thread_inst_executed_op_fadd_pred_on.sum + sm__sass_thread_inst_executed_op_fmul_pred_on.sum + 2 * sm__sass_thread_inst_executed_op_ffma_pred_on.sum}
  - name: flop_all_tensor
    formula: flop_tensor + flop_tensor_int8 + flop_tensor_fp64 + flop_tensor_fp8 + flop_tensor_fp4
    overrides:
      - {chips: [TU11, GV], formula: 0}
      - {chips: [TU], formula: flop_tensor + flop_tensor_int8}
      - {chips: [GA], formula: flop_tensor + flop_tensor_int8 + flop_tensor_fp64}
      - {chips: [AD, GH], formula: flop_tensor + flop_tensor_int8 + flop_tensor_fp64 + flop_tensor_fp8}

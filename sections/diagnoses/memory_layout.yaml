id: memory_layout
title: Convolutions convert their tensors' layout
work:
  - {kernel: nchwToNhwc|nhwcToNchw, remains: [0]}
  # Its kernels for the other layout are faster too, and reach about 55% of a plain copy's rate.
  - {operator: batch_norm, follows: true, when: least < 0.55, remains: [least / 0.55]}
evidence: Conversions between NCHW and NHWC, and operators that are slow in NCHW, take {gpu_share} of the GPU time
advice: Keep the tensors in NHWC order.
advice_for_pytorch: Convert the model and its input once, with .to(memory_format=torch.channels_last).

id: memory_layout
title: Convolutions convert their tensors' layout
work:
  - {kernel: nchwToNhwc|nhwcToNchw}
remains: 0
assumes: only the conversions go.
evidence: Conversions between NCHW and NHWC take {gpu_share} of the GPU time
advice: Keep the tensors in NHWC order.
advice_for_pytorch: Convert the model and its input once, with .to(memory_format=torch.channels_last).

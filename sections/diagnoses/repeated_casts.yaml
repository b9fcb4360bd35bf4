id: repeated_casts
title: The same weights are converted in every step
work:
  - {kind: fusable, when: casts_constant}
when: trains == 0 and steps > 1
remains: 0
evidence: Converting tensors that never change{shapes} takes {gpu_share} of the GPU time
advice: Convert the model once, with model.to(torch.bfloat16) or model.half(), and not by autocast in every call.

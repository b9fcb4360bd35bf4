id: host_waits
title: The host waits for the GPU, which then idles
gaps: waiting
# With one wait in a longer step, it is the host's work after it that matters.
when: count >= 2 or waits == 0 or launches <= 2
evidence: "The GPU idles for {idle} of a step. Waits in each: {count}"
advice: Remove the synchronisations that the result does not need. Launches into one stream run in order without them.
advice_for_pytorch: >-
  Keep values on the GPU: .item(), .cpu(), print and `if tensor` each wait. Compute many with one call, such as
  torch.nn.utils.get_total_norm(tensors), and fetch them together or only now and then.

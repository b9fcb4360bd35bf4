id: host_waits
title: The host waits for the GPU, which then idles
gaps: waiting
# With one wait in a longer step, it is the host's work after it that matters.
when: count >= 2 or waits == 0 or launches <= 2
evidence: The GPU idles for {idle} of a step, and the number of waits in a step is {count}
advice: Remove the synchronisations that the result does not need. Launches into one stream run in order without them.
advice_for_pytorch: >-
  Keep values on the GPU: .item(), .cpu(), print and `if tensor` each wait. Where a loop needs many, compute them with
  one call on whole tensors, and fetch them together or only now and then.

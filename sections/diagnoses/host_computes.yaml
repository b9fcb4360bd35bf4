id: host_computes
title: The GPU idles while the host computes
gaps: computing
upper_bound: true
worth: 8
evidence: The host runs its own code or sleeps{name} for {time} of each step
advice: "Make that code cheaper, or overlap it with the GPU's work: queue the next kernels before it, or move it to a thread."

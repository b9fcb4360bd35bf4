id: round_trips
title: The same buffers cross the bus in every step
work:
  - {copy: pageable, when: returns and bytes >= 65536}
  - {copy: pinned, when: returns and bytes >= 65536}
# Their memory on the GPU often comes and goes with them.
gaps: allocating
when: steps > 1
remains: 0
assumes: the host does not need the data between steps.
evidence: Each step copies {bytes} to the GPU and back, which takes {share} of its time
advice: >-
  Keep the data on the GPU, and copy it once before the loop and once after it. With OpenACC or OpenMP, put a data
  region around the loop.
advice_for_pytorch: Keep the tensors on the GPU, and do the work between .cpu() and .cuda() there.

id: host_copies
title: Idle while the host copies
gaps: copying
evidence: The GPU idles for {share} of the time during {name}, in gaps of {mean}
advice: Copy from pinned memory, asynchronously and ahead of need.
advice_for_pytorch: Copy from pinned memory with non_blocking=True, a step ahead.

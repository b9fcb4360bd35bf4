id: host_copies
title: The host waits for its copies
gaps: copying
evidence: The GPU idles for {idle} of a step, and the host blocks in large copies
advice: Copy from pinned memory, asynchronously and ahead of need.
advice_for_pytorch: Copy from pinned memory with non_blocking=True, a step ahead.

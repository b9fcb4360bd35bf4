id: host_waits
title: Idle while the host waits in {name}
gaps: waiting
evidence: The GPU idles for {share} of the time during that call, in gaps of {mean}
advice: Make the call less often, or queue the next work before it.

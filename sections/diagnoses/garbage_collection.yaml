id: garbage_collection
title: Python's garbage collector pauses the loop
gaps: collecting
evidence: Collections of {mean} take {share} of the time
advice: Call gc.collect() and gc.freeze() once after setting up, so that later collections skip what is there to stay.

//! The work of a range, issued again on the program's own streams so that it keeps its concurrency.

use crate::nvidia::calls::Ordering;
use crate::nvidia::driver::{self, Event, Stream};
use crate::nvidia::graph::Executable;
use crate::nvidia::launch::Launch;
use crate::nvidia::transfers::{self, Transfer};
use crate::nvidia::{Result, Span};
use std::collections::hash_map::{Entry, HashMap};

pub enum Queued {
    Launch(Launch, Stream),
    Graph(Executable, Stream),
    Transfer(Transfer, Stream),
    Download(Span, Stream),
    Ordering(Ordering),
}

/// Events are replaced by the agent's own, so that the program's keep their times.
pub fn run(queued: &[Queued]) -> Result<()> {
    let mut events: HashMap<u64, Event> = HashMap::new();
    queued.iter().try_for_each(|work| match work {
        Queued::Launch(launch, stream) => launch.issue(&launch.arguments, *stream),
        Queued::Graph(graph, stream) => graph.launch(*stream),
        Queued::Transfer(transfer, stream) => transfer.issue(*stream),
        Queued::Download(span, stream) => transfers::download(*span, *stream),
        Queued::Ordering(Ordering::Record(event, stream)) => match events.entry(*event) {
            Entry::Occupied(entry) => entry.get().record(*stream),
            Entry::Vacant(entry) => entry.insert(Event::new()?).record(*stream),
        },
        // An event from before the range has already happened.
        Queued::Ordering(Ordering::Follow(event, stream)) => {
            events.get(event).map_or(Ok(()), |event| event.hold(*stream))
        }
        Queued::Ordering(Ordering::Drain(stream)) => {
            stream.map_or_else(driver::synchronize, Stream::synchronize)
        }
    })
}

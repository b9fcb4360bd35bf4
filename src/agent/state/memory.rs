//! A map of the memory that the program's kernels can write.

use crate::nvidia::Span;
use crate::nvidia::driver::{self, Context};
use crate::nvidia::effects::Release;
use crate::nvidia::tools::Array;
use crate::nvidia::transfers::Mapped;
use std::collections::BTreeMap;

pub const DEVICE_HEAP: &str = "the device heap";
pub const NETWORK: &str = "memory that a network card may write";

const MOST_ADDED: usize = 4096;

/// The offsets in some bytes that hold a pointer, each with the allocation that it points into.
pub type Pointers = Vec<(usize, Mapped)>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    Context(Context),
    Module(Context),
    Device(u32),
}

impl Owner {
    fn is(self, context: Context, device: u32) -> bool {
        [Self::Context(context), Self::Module(context), Self::Device(device)].contains(&self)
    }
}

#[derive(Default)]
pub struct Memory {
    /// Disjoint, by address.
    device: BTreeMap<u64, (Span, Owner)>,
    mapped: BTreeMap<u64, (Mapped, Context)>,
    arrays: Vec<(Array, Context)>,
    /// By what its release will be called, if it can be released.
    uncovered: BTreeMap<Option<u64>, &'static str>,
    /// A kernel has been launched that may allocate from the device heap.
    pub heap_in_use: bool,
    /// The regions that have been added since `take_added`, some of which may be gone again.
    added: Vec<(Span, Owner)>,
    /// Too many to list, or an array.
    added_more: bool,
}

impl Memory {
    fn overlapping(&self, span: Span) -> Vec<(Span, Owner)> {
        let before = self.device.range(..span.end()).rev().map(|(_, &entry)| entry);
        before.take_while(|(other, _)| other.end() > span.address).collect()
    }

    /// Adds the parts of `span` that are not yet known, so that no known region changes.
    pub fn add(&mut self, span: Span, owner: Owner) {
        let mut end = span.end();
        let start = (Span::new(span.address, 0), owner);
        for (known, _) in self.overlapping(span).into_iter().chain([start]) {
            if known.end() < end {
                let part = Span::new(known.end(), end - known.end());
                self.device.insert(part.address, (part, owner));
                match self.added.len() < MOST_ADDED {
                    true => self.added.push((part, owner)),
                    false => self.added_more = true,
                }
            }
            end = known.address;
        }
    }

    pub fn add_global(&mut self, context: Context, span: Span, managed: bool) {
        match managed {
            true => self.uncover(None, "managed memory"),
            false => self.add(span, Owner::Module(context)),
        }
    }

    pub fn add_mapped(&mut self, context: Context, mapped: Mapped) {
        self.mapped.insert(mapped.span().address, (mapped, context));
    }

    pub fn add_array(&mut self, context: Context, array: Array) {
        self.arrays.push((array, context));
        self.added_more = true;
    }

    pub fn uncover(&mut self, key: Option<u64>, what: &'static str) {
        self.uncovered.entry(key).or_insert(what);
    }

    /// A network card may write the region around this address, and a restore would undo that.
    pub fn expose(&mut self, address: u64) {
        let region = self.overlapping(Span::new(address, 1)).pop();
        self.uncovered.insert(Some(region.map_or(address, |(span, _)| span.address)), NETWORK);
    }

    /// The regions of the context that have been added since the last call. `None` if they are not
    /// all known, so that every region has to be looked at.
    pub fn take_added(&mut self, context: Context, device: u32) -> Option<Vec<Span>> {
        let added = std::mem::take(&mut self.added).into_iter();
        let live = added.filter(|entry| {
            self.device.get(&entry.0.address) == Some(entry) && entry.1.is(context, device)
        });
        let live = live.map(|(span, _)| span).collect();
        (!std::mem::take(&mut self.added_more)).then_some(live)
    }

    pub fn release(&mut self, release: Release) {
        match release {
            Release::Freed(key) => {
                self.device.remove(&key);
                self.uncovered.remove(&Some(key));
                self.mapped.retain(|_, (mapped, _)| mapped.host_address() != key);
                self.arrays.retain(|(array, _)| array.handle() != key);
            }
            Release::Unmapped(span) => {
                self.uncovered.retain(|key, _| {
                    !key.is_some_and(|key| (span.address..span.end()).contains(&key))
                });
                self.remove(span);
            }
        }
    }

    /// Cuts `span` out of whichever regions it touches.
    pub fn remove(&mut self, span: Span) {
        for (known, owner) in self.overlapping(span) {
            self.device.remove(&known.address);
            self.add(Span::new(known.address, span.address.saturating_sub(known.address)), owner);
            self.add(Span::new(span.end(), known.end().saturating_sub(span.end())), owner);
        }
    }

    pub fn recheck_globals(&mut self, exists: impl Fn(Span) -> bool) {
        self.device.retain(|_, (span, owner)| !matches!(owner, Owner::Module(_)) || exists(*span));
    }

    pub fn forget(&mut self, context: Context) {
        self.device.retain(|_, (_, owner)| {
            ![Owner::Context(context), Owner::Module(context)].contains(owner)
        });
        self.mapped.retain(|_, (_, owner)| *owner != context);
        self.arrays.retain(|(_, owner)| *owner != context);
    }

    /// Some memory that kernels may write and a snapshot cannot cover.
    pub fn uncovered(&self) -> Option<&'static str> {
        // Those that CUPTI's replay cannot handle either come first.
        let all = self.uncovered.values().copied();
        self.heap_in_use.then_some(DEVICE_HEAP).or(all.max_by_key(|&what| what == NETWORK))
    }

    pub fn regions(&self, context: Context, device: u32) -> Vec<Span> {
        self.device
            .values()
            .filter(|(_, owner)| owner.is(context, device))
            .map(|&(span, _)| span)
            .collect()
    }

    pub fn arrays(&self, context: Context) -> Vec<Array> {
        self.arrays.iter().filter(|(_, owner)| *owner == context).map(|&(array, _)| array).collect()
    }

    /// Whether all of `span` is memory that a snapshot of this context holds.
    pub fn covers(&self, span: Span, context: Context, device: u32) -> bool {
        let parts =
            self.overlapping(span).into_iter().filter(|(_, owner)| owner.is(context, device));
        parts
            .map(|(part, _)| part.end().min(span.end()) - part.address.max(span.address))
            .sum::<u64>()
            == span.bytes
    }

    pub fn is_device_address(&self, word: u64) -> bool {
        self.device.range(..=word).next_back().is_some_and(|(_, (span, _))| word <= span.end())
    }

    pub fn has_mapped(&self) -> bool {
        !self.mapped.is_empty()
    }

    pub fn mapped_spans(&self) -> Vec<Span> {
        self.mapped.values().map(|(mapped, _)| mapped.span()).collect()
    }

    /// The offsets in `bytes`, in steps of `step`, that hold a pointer to mapped host memory.
    pub fn host_pointers(&self, bytes: &[u8], step: usize) -> Pointers {
        let (Some((&low, _)), Some((_, (high, _)))) =
            (self.mapped.first_key_value(), self.mapped.last_key_value())
        else {
            return Vec::new();
        };
        let pointer = |offset: usize| {
            let word = u64::from_ne_bytes(*bytes[offset..].first_chunk()?);
            (low..=high.span().end()).contains(&word).then_some(())?;
            let (_, &(mapped, _)) = self.mapped.range(..=word).next_back()?;
            // Loops keep a pointer just past their end, but device memory often begins right there.
            let is_its_end = || word == mapped.span().end() && driver::device_of(word).is_none();
            (word < mapped.span().end() || is_its_end()).then_some((offset, mapped))
        };
        (0..bytes.len()).step_by(step).filter_map(pointer).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mappings_can_grow_and_be_cut_without_overlap() {
        let mut memory = Memory::default();
        memory.add(Span::new(200, 100), Owner::Device(0));
        memory.add(Span::new(100, 300), Owner::Device(0));
        memory.release(Release::Unmapped(Span::new(250, 100)));
        assert_eq!(
            memory.regions(Context::default(), 0),
            [Span::new(100, 100), Span::new(200, 50), Span::new(350, 50)]
        );
        assert!(memory.covers(Span::new(150, 100), Context::default(), 0));
        assert!(!memory.covers(Span::new(150, 101), Context::default(), 0));
        assert!(memory.regions(Context::default(), 1).is_empty());
    }
}

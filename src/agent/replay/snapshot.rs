//! Keeps device memory as it was at the start and at the end of a window, block by block.
//!
//! Blocks are compared by a hash that the device computes. A block of zeros needs no copy, a block
//! that has not changed since the last window keeps its copy, and only blocks that differ from
//! the wanted state are ever written.

use crate::nvidia::tools::Digest;
use crate::nvidia::{Error, Result, Span};
use std::collections::{HashMap, HashSet};

/// The memory operations of a GPU.
pub trait Store {
    /// The size of the blocks that are hashed and copied.
    const BLOCK: u64;
    fn digest(&mut self, spans: &[Span], watched: &[Span]) -> Result<Vec<Digest>>;
    /// Fills each span from its source, or with zeros.
    fn copy(&mut self, copies: &[(Span, Option<u64>)]) -> Result<()>;
    /// How many more bytes `reserve` can give, on the device and the host together.
    fn spare(&mut self) -> Result<u64>;
    fn reserve(&mut self, bytes: u64) -> Result<Span>;
    fn release(&mut self, slab: Span);
    /// Says how far a large save has come, in bytes.
    fn progress(&mut self, _done: u64, _total: u64) {}
}

/// Hands out space from a few large allocations.
#[derive(Default)]
struct Arena {
    slabs: Vec<Span>,
    /// The first slab with space, and how much of it is taken.
    current: usize,
    taken: u64,
}

fn padded(span: Span) -> u64 {
    span.bytes.next_multiple_of(16)
}

impl Arena {
    fn spare(&self) -> u64 {
        self.slabs[self.current..].iter().map(|slab| slab.bytes).sum::<u64>() - self.taken
    }

    /// Copies the blocks in, and returns where each one went.
    fn save<S: Store>(&mut self, store: &mut S, blocks: &[Span]) -> Result<Vec<u64>> {
        let mut needed: u64 = blocks.iter().copied().map(padded).sum();
        if needed > self.spare() && needed - self.spare() > store.spare()? {
            return Err(Error::Other(format!(
                "a snapshot of {} MiB fits neither on the device nor within \
                 --snapshot-host-limit; --replay-mode application needs none",
                needed >> 20
            )));
        }
        let (mut copies, mut slots, total) = (Vec::new(), Vec::new(), needed);
        for &block in blocks {
            while self
                .slabs
                .get(self.current)
                .is_some_and(|slab| slab.bytes - self.taken < padded(block))
            {
                (self.current, self.taken) = (self.current + 1, 0);
            }
            if self.current == self.slabs.len() {
                store.copy(&std::mem::take(&mut copies))?;
                store.progress(total - needed, total);
                self.slabs.push(store.reserve(needed.clamp(8 * S::BLOCK, 2048 * S::BLOCK))?);
            }
            copies.push((
                Span::new(self.slabs[self.current].address + self.taken, block.bytes),
                Some(block.address),
            ));
            slots.push(self.slabs[self.current].address + self.taken);
            self.taken += padded(block);
            needed -= padded(block);
        }
        store.copy(&copies)?;
        if total > 8 * S::BLOCK {
            store.progress(total, total);
        }
        Ok(slots)
    }

    fn empty(&mut self) {
        (self.current, self.taken) = (0, 0);
    }
}

/// A block's contents at one moment.
#[derive(Clone, Copy)]
struct Saved {
    hash: u64,
    /// `None` for zeros.
    slot: Option<u64>,
}

struct Block {
    span: Span,
    start: Saved,
    end: Saved,
    /// The hash of what it holds now, unless work has run since the last look.
    now: Option<u64>,
}

#[derive(Default)]
pub struct Snapshot {
    regions: HashSet<Span>,
    blocks: Vec<Block>,
    /// Copies in `starts`, which later windows can reuse or overwrite.
    kept: HashMap<Span, (u64, u64)>,
    starts: Arena,
    ends: Arena,
}

/// Cuts a region into blocks of whole words, with any odd bytes at its ends apart.
fn blocks_of(region: Span, size: u64) -> impl Iterator<Item = Span> {
    let first = region.address.next_multiple_of(8).min(region.end());
    let last = (region.end() & !7).max(first);
    let body = (first..last)
        .step_by(size as usize)
        .map(move |start| Span::new(start, size.min(last - start)));
    let edges =
        [Span::new(region.address, first - region.address), Span::new(last, region.end() - last)];
    body.chain(edges).filter(|span| span.bytes > 0)
}

impl Snapshot {
    /// Starts a new window, which will cover at least `regions`.
    pub fn begin<S: Store>(&mut self, regions: &[Span]) {
        self.regions.clear();
        self.blocks.clear();
        let live: HashSet<Span> =
            regions.iter().flat_map(|&region| blocks_of(region, S::BLOCK)).collect();
        let used: u64 =
            self.starts.slabs.iter().map(|slab| slab.bytes).sum::<u64>() - self.starts.spare();
        self.kept.retain(|block, _| live.contains(block));
        if self.kept.keys().copied().map(padded).sum::<u64>() < used / 4 * 3 {
            self.kept.clear();
            self.starts.empty();
        }
    }

    /// Saves the regions that this window does not cover yet. Returns those of their blocks that
    /// hold a pointer into `watched`.
    pub fn cover<S: Store>(
        &mut self,
        store: &mut S,
        regions: &[Span],
        watched: &[Span],
    ) -> Result<Vec<Span>> {
        let new: Vec<Span> =
            regions.iter().copied().filter(|region| !self.regions.contains(region)).collect();
        let spans: Vec<Span> = new.iter().flat_map(|&region| blocks_of(region, S::BLOCK)).collect();
        let digests = store.digest(&spans, watched)?;
        let pointing = spans.iter().zip(&digests).filter(|(_, digest)| digest.points_to_host);
        let pointing = pointing.map(|(&span, _)| span).collect();
        let (mut stale, mut fresh) = (Vec::new(), Vec::new());
        for (&span, digest) in spans.iter().zip(&digests).filter(|(_, digest)| !digest.zero) {
            match self.kept.get(&span) {
                Some(&(_, hash)) if hash == digest.hash => {}
                Some(&(slot, _)) => stale.push((Span::new(slot, span.bytes), Some(span.address))),
                None => fresh.push(span),
            }
        }
        let slots = self.starts.save(store, &fresh)?;
        store.copy(&stale)?;
        let fresh: HashMap<Span, u64> = fresh.into_iter().zip(slots).collect();
        for (span, Digest { hash, zero, .. }) in spans.into_iter().zip(digests) {
            let slot =
                (!zero).then(|| fresh.get(&span).copied().unwrap_or_else(|| self.kept[&span].0));
            self.kept.extend(slot.map(|slot| (span, (slot, hash))));
            let start = Saved { hash, slot };
            self.blocks.push(Block { span, start, end: start, now: None });
        }
        self.regions.extend(new);
        Ok(pointing)
    }

    fn look(&mut self, store: &mut impl Store) -> Result<Vec<Digest>> {
        let spans: Vec<Span> = self.blocks.iter().map(|block| block.span).collect();
        let digests = store.digest(&spans, &[])?;
        for (block, digest) in self.blocks.iter_mut().zip(&digests) {
            block.now = Some(digest.hash);
        }
        Ok(digests)
    }

    /// Saves the result of the program's own run. If this fails, memory has not been touched.
    pub fn keep_end(&mut self, store: &mut impl Store) -> Result<()> {
        let digests = self.look(store)?;
        let mut changed = Vec::new();
        for (block, digest) in self.blocks.iter_mut().zip(digests) {
            if digest.hash != block.start.hash {
                block.end = Saved { hash: digest.hash, slot: None };
                changed.extend((!digest.zero).then_some(block));
            }
        }
        self.ends.empty();
        let slots =
            self.ends.save(store, &changed.iter().map(|block| block.span).collect::<Vec<_>>())?;
        for (block, slot) in changed.into_iter().zip(slots) {
            block.end.slot = Some(slot);
        }
        Ok(())
    }

    fn restore(&mut self, store: &mut impl Store, state: fn(&Block) -> Saved) -> Result<()> {
        let differing = self.blocks.iter().filter(|block| block.now != Some(state(block).hash));
        let copies: Vec<_> = differing.map(|block| (block.span, state(block).slot)).collect();
        self.blocks.iter_mut().for_each(|block| block.now = None);
        store.copy(&copies)
    }

    pub fn rewind(&mut self, store: &mut impl Store) -> Result<()> {
        self.restore(store, |block| block.start)
    }

    /// Whether memory is now as the program's own run left it.
    pub fn matches_end(&mut self, store: &mut impl Store) -> Result<bool> {
        self.look(store)?;
        Ok(self.blocks.iter().all(|block| block.now == Some(block.end.hash)))
    }

    pub fn restore_end(&mut self, store: &mut impl Store) -> Result<()> {
        self.restore(store, |block| block.end)
    }

    pub fn holds_memory(&self) -> bool {
        !(self.starts.slabs.is_empty() && self.ends.slabs.is_empty())
    }

    /// Gives all its memory back.
    pub fn release(&mut self, store: &mut impl Store) {
        let Self { starts, ends, .. } = std::mem::take(self);
        starts.slabs.into_iter().chain(ends.slabs).for_each(|slab| store.release(slab));
    }
}

//! Private copies of the mapped host memory that launches can reach.
//!
//! The host may read or write such memory at any time and with no driver call, so a replay never
//! touches it. Each launch keeps the memory as it found it, and is replayed with every pointer to
//! it moved to a copy: pointers in its arguments, in device memory, and in mapped memory itself.
//! Where bytes may be either such a pointer or other data, the launch is not replayed.

use crate::agent::state::memory::{Memory, Pointers};
use crate::nvidia::driver::Buffer;
use crate::nvidia::tools::Tools;
use crate::nvidia::transfers::{Mapped, Transfer};
use crate::nvidia::{Result, Span};
use std::collections::hash_map::{Entry, HashMap};

const PAGE: u64 = 4096;
/// Each pointer in device memory costs two small copies in every pass.
const MOST_STORED: usize = 1024;

/// What one launch can reach, as it was just before the launch.
pub struct HostState {
    in_arguments: Pointers,
    allocations: Vec<(Mapped, Vec<u8>, Pointers)>,
}

impl HostState {
    pub fn bytes(&self) -> usize {
        self.allocations.iter().map(|(_, bytes, _)| bytes.len()).sum()
    }
}

/// Lives for one window.
#[derive(Default)]
pub struct Shadows {
    /// By the address of the allocation that each stands for.
    copies: HashMap<u64, Buffer>,
    /// Pointers in device memory at the window's start: where each is, its value, and its target.
    stored: Vec<(u64, u64, Mapped)>,
}

fn word(bytes: &[u8], offset: usize) -> u64 {
    bytes[offset..].first_chunk().copied().map_or(0, u64::from_ne_bytes)
}

/// The pointers to mapped memory in some memory. `None` if one of them may as well be a pair of
/// 32-bit indices, which happens where a mapping crosses a multiple of 4 GiB.
fn pointers_in(bytes: &[u8], memory: &Memory) -> Option<Pointers> {
    const LARGEST_INDEX: u32 = 1 << 24;
    let pointers = memory.host_pointers(bytes, 8);
    pointers
        .iter()
        .all(|&(offset, _)| word(bytes, offset) as u32 >= LARGEST_INDEX)
        .then_some(pointers)
}

impl Shadows {
    /// Returns `false` if these blocks of device memory hold pointers that cannot be redirected.
    pub fn find_stored(&mut self, tools: &Tools, blocks: &[Span], memory: &Memory) -> Result<bool> {
        let mut found = Vec::new();
        for &block in blocks {
            let bytes = tools.read(block)?;
            let pointer =
                |(offset, target)| (block.address + offset as u64, word(&bytes, offset), target);
            let Some(pointers) = pointers_in(&bytes, memory) else { return Ok(false) };
            found.extend(pointers.into_iter().map(pointer));
            if self.stored.len() + found.len() > MOST_STORED {
                return Ok(false);
            }
        }
        self.stored.extend(found);
        Ok(true)
    }

    pub fn has_stored(&self) -> bool {
        !self.stored.is_empty()
    }

    /// `None` if the launch cannot be replayed safely.
    pub fn capture(&self, in_arguments: Pointers, memory: &Memory) -> Option<HostState> {
        let mut waiting: Vec<Mapped> =
            in_arguments.iter().map(|it| it.1).chain(self.stored.iter().map(|it| it.2)).collect();
        let mut allocations: Vec<(Mapped, Vec<u8>, Pointers)> = Vec::new();
        while let Some(mapped) = waiting.pop() {
            if allocations.iter().all(|(known, ..)| *known != mapped) {
                let bytes = mapped.read();
                let pointers = pointers_in(&bytes, memory)?;
                waiting.extend(pointers.iter().map(|it| it.1));
                allocations.push((mapped, bytes, pointers));
            }
        }
        Some(HostState { in_arguments, allocations })
    }

    /// The copy of an allocation, which starts at the same place within a page.
    fn copy_of(&mut self, mapped: Mapped) -> Result<&mut Buffer> {
        Ok(match self.copies.entry(mapped.span().address) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Buffer::on_host(mapped.span().bytes + 2 * PAGE)?),
        })
    }

    fn moved(&mut self, pointer: u64, target: Mapped) -> Result<u64> {
        let start = self.copy_of(target)?.span().address.next_multiple_of(PAGE)
            + target.span().address % PAGE;
        Ok(pointer.wrapping_sub(target.span().address).wrapping_add(start))
    }

    fn with_moved(&mut self, bytes: &[u8], pointers: &Pointers) -> Result<Vec<u8>> {
        let mut copy = bytes.to_vec();
        for &(offset, target) in pointers {
            copy[offset..offset + 8]
                .copy_from_slice(&self.moved(word(bytes, offset), target)?.to_ne_bytes());
        }
        Ok(copy)
    }

    /// Fills the copies for a launch, and returns its arguments for the replay.
    pub fn stage(&mut self, state: &HostState, arguments: &[u8]) -> Result<Vec<u8>> {
        for (mapped, bytes, pointers) in &state.allocations {
            let (bytes, start) =
                (self.with_moved(bytes, pointers)?, self.moved(mapped.span().address, *mapped)?);
            let copy = self.copy_of(*mapped)?;
            let offset = (start - copy.span().address) as usize;
            copy.bytes()[offset..][..bytes.len()].copy_from_slice(&bytes);
        }
        self.with_moved(arguments, &state.in_arguments)
    }

    /// A pointer that a kernel has overwritten is not moved back.
    pub fn redirect(&mut self, tools: &Tools, to_copies: bool) -> Result<()> {
        for (place, own, target) in self.stored.clone() {
            let moved = self.moved(own, target)?;
            if to_copies || word(&tools.read(Span::new(place, 8))?, 0) == moved {
                let bytes = if to_copies { moved } else { own }.to_ne_bytes().into();
                tools.transfer(&Transfer::Upload { to: place, bytes })?;
            }
        }
        Ok(())
    }
}

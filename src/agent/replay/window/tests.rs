//! Window replay on a device that lives in memory.

use super::*;
use crate::nvidia::Span;
use crate::nvidia::tools::Digest;
use proptest::prelude::*;
use std::collections::BTreeMap;

#[derive(Clone, Debug)]
enum Action {
    /// A kernel that mixes one allocation into another. A racy one does so differently each time.
    Launch {
        from: usize,
        to: usize,
        selected: bool,
        racy: bool,
    },
    Copy {
        from: usize,
        to: usize,
    },
    Clear(usize),
    Allocate(usize),
    Free(usize),
    Wait,
}

#[derive(Default)]
struct Device {
    memory: BTreeMap<u64, Vec<u8>>,
    next: u64,
    room: u64,
    runs: u8,
    /// Every so many pieces of work fail, after they have written memory.
    fails_every: Option<u8>,
}

impl Device {
    fn allocate(&mut self, bytes: usize) -> Span {
        let address = self.next + 1003;
        self.next = address + bytes as u64;
        self.memory.insert(address, vec![0; bytes]);
        Span::new(address, bytes as u64)
    }

    /// Panics outside an allocation, where a real device would fault.
    fn bytes(&mut self, span: Span) -> &mut [u8] {
        let (start, bytes) = self.memory.range_mut(..=span.address).next_back().unwrap();
        &mut bytes[(span.address - start) as usize..][..span.bytes as usize]
    }
}

impl Store for Device {
    const BLOCK: u64 = 32;

    fn digest(&mut self, spans: &[Span], _: &[Span]) -> Result<Vec<Digest>> {
        let digest = |bytes: &[u8]| Digest {
            hash: xxhash_rust::xxh3::xxh3_64(bytes),
            zero: bytes.iter().all(|&it| it == 0),
            points_to_host: false,
        };
        Ok(spans.iter().map(|&span| digest(self.bytes(span))).collect())
    }

    fn copy(&mut self, copies: &[(Span, Option<u64>)]) -> Result<()> {
        for &(to, from) in copies {
            let bytes = from.map_or(vec![0; to.bytes as usize], |from| {
                self.bytes(Span::new(from, to.bytes)).to_vec()
            });
            self.bytes(to).copy_from_slice(&bytes);
        }
        Ok(())
    }

    fn spare(&mut self) -> Result<u64> {
        Ok(self.room)
    }

    fn reserve(&mut self, bytes: u64) -> Result<Span> {
        self.room = self.room.checked_sub(bytes).ok_or(Error::Other("out of memory".into()))?;
        Ok(self.allocate(bytes as usize))
    }

    fn release(&mut self, slab: Span) {
        self.room += self.memory.remove(&slab.address).unwrap().len() as u64;
    }
}

impl Machine for Device {
    type Work = (Action, Span, Span);

    fn run(&mut self, (action, from, to): &Self::Work) -> Result<()> {
        self.runs = self.runs.wrapping_add(1);
        let (from, runs) = (self.bytes(*from).to_vec(), self.runs);
        for (index, (byte, other)) in self.bytes(*to).iter_mut().zip(from).enumerate() {
            *byte = match action {
                Action::Launch { racy: true, .. } if index % 50 == usize::from(runs) % 50 => runs,
                Action::Launch { .. } if index % 64 < 20 => {
                    byte.wrapping_mul(3).wrapping_add(other).wrapping_add(1)
                }
                Action::Launch { .. } => *byte,
                Action::Copy { .. } => other,
                _ => 0,
            };
        }
        self.fails_every
            .filter(|every| runs % every == 0)
            .map_or(Ok(()), |_| Err(Error::Other("refused".into())))
    }

    fn evict(&mut self) -> Result<()> {
        Ok(())
    }

    fn redirect(&mut self, _: bool) -> Result<()> {
        Ok(())
    }

    fn drain(&mut self) -> Result<()> {
        Ok(())
    }
}

#[derive(Default)]
struct Log {
    open: Option<(u32, usize)>,
    counted: Vec<(LaunchId, u32)>,
    records: Vec<Record>,
}

impl Recorder for Log {
    fn open(&mut self, pass: u32, ranges: usize) -> Result<()> {
        self.open = Some((pass, ranges));
        Ok(())
    }

    fn close(&mut self, ranges: Option<Vec<Option<LaunchId>>>) -> Result<()> {
        if let (Some((pass, room)), Some(ranges)) = (self.open.take(), ranges) {
            assert_eq!(room, ranges.len());
            self.counted.extend(ranges.into_iter().flatten().map(|launch| (launch, pass)));
        }
        Ok(())
    }

    fn mark(&mut self, _: bool) -> Result<()> {
        Ok(())
    }

    fn stage(&mut self, _: Stage) {}

    fn write(&mut self, record: Record) {
        self.records.push(record);
    }
}

/// Runs the program, with replay if there are passes. Returns its memory and its selected launches.
fn execute(
    actions: &[Action],
    passes: &[u32],
    room: u64,
    fails_every: Option<u8>,
    log: &mut Log,
) -> (Vec<Vec<u8>>, usize) {
    let (mut device, mut snapshot) = (Device { room, ..Device::default() }, Snapshot::default());
    let mut live = vec![device.allocate(101)];
    let mut window = Window {
        passes: passes.into(),
        steps: Vec::new(),
        cold_cache: room.is_multiple_of(2),
        range_capacity: 6,
        whole: false,
    };
    let mut chosen = 0;
    for (action, occurrence) in actions.iter().chain([&Action::Wait]).zip(0..) {
        let (from, to, selected) = match *action {
            Action::Launch { from, to, selected, .. } => (from, to, selected),
            Action::Copy { from, to } => (from, to, false),
            Action::Clear(to) => (to, to, false),
            Action::Allocate(bytes) => {
                live.push(device.allocate(bytes));
                continue;
            }
            Action::Free(_) | Action::Wait => (0, 0, false),
        };
        let work = (action.clone(), live[from % live.len()], live[to % live.len()]);
        if selected && window.steps.is_empty() {
            snapshot.begin::<Device>(&live);
        }
        let closes = matches!(action, Action::Free(_) | Action::Wait);
        let recorded = !closes
            && (selected || !window.steps.is_empty())
            && snapshot.cover(&mut device, &live, &[]).is_ok();
        if !recorded {
            device.fails_every = fails_every;
            let _ = window.keep_end(&mut snapshot, &mut device, log)
                && window.rerun(9, &mut snapshot, &mut device, log, |it, _, work| it.run(work))
                && window.replay(&mut snapshot, &mut device, log);
            window.steps.clear();
            device.fails_every = None;
        }
        match *action {
            Action::Free(index) if live.len() > 1 => {
                drop(device.memory.remove(&live.remove(index % live.len()).address))
            }
            _ if closes => {}
            _ => {
                device.runs = occurrence as u8;
                device.run(&work).unwrap();
            }
        }
        let launch =
            matches!(action, Action::Launch { .. }).then_some(LaunchId { shape: 1, occurrence });
        chosen += usize::from(recorded && selected);
        window.steps.extend(recorded.then_some(Step { work, launch, selected, took: 0 }));
    }
    snapshot.release(&mut device);
    assert_eq!(device.room, room, "the snapshot gives all its memory back");
    (live.iter().map(|&span| device.bytes(span).to_vec()).collect(), chosen)
}

fn actions(racy: impl Strategy<Value = bool>) -> impl Strategy<Value = Vec<Action>> {
    let action = prop_oneof![
        8 => (0..9_usize, 0..9_usize, any::<bool>(), racy).prop_map(
            |(from, to, selected, racy)| Action::Launch { from, to, selected, racy }
        ),
        2 => (0..9_usize, 0..9_usize).prop_map(|(from, to)| Action::Copy { from, to }),
        1 => (0..9_usize).prop_map(Action::Clear),
        2 => (1..300_usize).prop_map(Action::Allocate),
        1 => (0..9_usize).prop_map(Action::Free),
        1 => Just(Action::Wait),
    ];
    prop::collection::vec(action, 0..60)
}

proptest! {
    #[test]
    fn memory_ends_as_it_would_without_replay(
        actions in actions(any::<bool>()), room in 0..4000_u64, fails in prop::option::of(1..20_u8)
    ) {
        let plain = execute(&actions, &[], 0, None, &mut Log::default()).0;
        prop_assert_eq!(execute(&actions, &[1, 2, 3], room, fails, &mut Log::default()).0, plain);
    }

    #[test]
    fn every_selected_launch_gets_every_pass_once_and_repeats_exactly(
        actions in actions(Just(false)), cold in 0..2_u64
    ) {
        let mut log = Log::default();
        let (_, chosen) = execute(&actions, &[1, 2, 3], (1 << 30) + cold, None, &mut log);
        prop_assert_eq!(
            chosen,
            actions.iter().filter(|it| matches!(it, Action::Launch { selected: true, .. })).count()
        );
        prop_assert_eq!(
            [log.counted.len(), log.counted.iter().collect::<std::collections::HashSet<_>>().len()],
            [chosen * 3; 2]
        );
        prop_assert_eq!(log.records, []);
    }
}

#[test]
fn a_replay_that_ends_differently_is_marked() {
    let mut log = Log::default();
    execute(
        &[Action::Launch { from: 0, to: 0, selected: true, racy: true }],
        &[1, 2],
        1 << 20,
        None,
        &mut log,
    );
    assert!(matches!(&log.records[..], [Record::Caution { launches, .. }] if launches.len() == 1));
}

#[test]
fn a_snapshot_that_does_not_fit_names_application_replay() {
    let mut log = Log::default();
    execute(
        &[Action::Launch { from: 0, to: 0, selected: true, racy: false }],
        &[1, 2],
        10,
        None,
        &mut log,
    );
    assert!(matches!(
        &log.records[..],
        [Record::Dropped { reason, .. }] if reason.contains("--replay-mode application")
    ));
}

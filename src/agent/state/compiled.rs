//! The source that each line of `torch.compile`'s generated code was made from, as `compiled.py`
//! tells it.

use crate::agent::helper::lock;
use crate::agent::process::guarded;
use crate::ffi::python::Receiver;
use crate::journal::FrameKind;
use std::collections::BTreeMap;
use std::sync::Mutex;

type Frames = Vec<(FrameKind, String)>;

/// By a file's name without its folder, and the first line that they hold for.
static ORIGINS: Mutex<BTreeMap<(String, i32), Frames>> = Mutex::new(BTreeMap::new());

pub struct Origins;

fn parse(text: &str) -> Option<((String, i32), Frames)> {
    let mut rows = text.lines();
    let place = (rows.next()?.into(), rows.next()?.parse().ok()?);
    let frame = |row: &str| match row.split_once(' ')? {
        ("line", text) => Some((FrameKind::Line, text.into())),
        ("module", text) => Some((FrameKind::Submodule, text.into())),
        ("arguments", text) => Some((FrameKind::Arguments, text.into())),
        (_, text) => Some((FrameKind::Operator, text.into())),
    };
    Some((place, rows.filter_map(frame).collect()))
}

impl Receiver for Origins {
    /// A file, a line, and then each frame's kind and text, in a row each.
    fn receive(text: String) -> u64 {
        guarded(|| lock(&ORIGINS).extend(parse(&text)));
        0
    }
}

pub fn origin(file: &str, line: i32) -> Frames {
    let origins = lock(&ORIGINS);
    let latest = origins.range((file.into(), 0)..=(file.into(), line)).next_back();
    latest.map(|(_, frames)| frames.clone()).unwrap_or_default()
}

//! Turns the return addresses of a host program into its functions and lines.

use std::collections::HashMap;

/// Frames of the launch itself, between the program's line and the driver.
const PLUMBING: [&str; 7] = [
    "__device_stub",
    "__wrapper__device_stub",
    "cudaLaunch",
    "__cudaLaunch",
    "libcudart",
    "__cudart",
    "_start",
];

#[derive(Default)]
pub struct Symbols(HashMap<String, Option<addr2line::Loader>>);

impl Symbols {
    /// The frames for `FILE+0xOFFSET`, outermost first: `FILE:LINE FUNCTION` with debug
    /// information, and else as much of that as is known.
    pub fn lines(&mut self, address: &str) -> Vec<String> {
        let parsed = address
            .rsplit_once("+0x")
            .and_then(|(file, offset)| Some((file, u64::from_str_radix(offset, 16).ok()?)));
        let Some((file, offset)) = parsed else { return vec![address.into()] };
        let loader = self.0.entry(file.into()).or_insert_with(|| addr2line::Loader::new(file).ok());
        let mut frames: Vec<(String, String)> = Vec::new();
        if let Some(Ok(mut found)) = loader.as_ref().map(|loader| loader.find_frames(offset)) {
            while let Ok(Some(frame)) = found.next() {
                let place =
                    frame.location.and_then(|it| Some(format!("{}:{}", it.file?, it.line?)));
                frames.extend(
                    place.zip(frame.function.and_then(|it| Some(it.raw_name().ok()?.into_owned()))),
                );
            }
        }
        if frames.is_empty() {
            frames.push(match loader.as_ref().and_then(|loader| loader.find_symbol(offset)) {
                Some(symbol) => (file.into(), symbol.into()),
                None => (address.into(), String::new()),
            });
        }
        let named = frames
            .into_iter()
            .rev()
            .map(|(place, symbol)| (place, crate::names::qualified(&symbol)));
        let own = named.filter(|(_, name)| !PLUMBING.iter().any(|start| name.starts_with(start)));
        own.map(|(place, name)| format!("{place} {name}").trim_end().into()).collect()
    }
}

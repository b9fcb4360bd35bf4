//! Gives each GPU one number in all processes of a profile.
//!
//! CUDA numbers only the GPUs that a process sees, so children with different
//! `CUDA_VISIBLE_DEVICES` all have a GPU 0. The numbers here are those that gpucount's own
//! environment gives, and a link in the workspace ties each to a UUID.

use super::helper::lock;
use super::process::Agent;
use crate::config::{REAPER_VARIABLE, VISIBLE_DEVICES_VARIABLE};
use crate::nvidia::driver::Device;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex;

const MOST_GPUS: u32 = 1024;

static KNOWN: Mutex<BTreeMap<u32, u32>> = Mutex::new(BTreeMap::new());

/// Each capture has its own numbers.
pub fn forget() {
    lock(&KNOWN).clear();
}

/// Where a process's GPU stands in gpucount's own list of visible ones, or else in the machine's.
fn place(ordinal: u32, own: Option<&str>, gpucounts: Option<&str>) -> Option<u32> {
    let entry = own?.split(',').nth(ordinal as usize)?.trim();
    match gpucounts {
        Some(list) => list.split(',').position(|it| it.trim() == entry).map(|index| index as u32),
        None => entry.parse().ok().filter(|&number| number < MOST_GPUS),
    }
}

/// The number that the GPU has already, or else the first free one from `wanted` on.
fn claim(folder: &Path, uuid: u128, wanted: u32) -> Option<u32> {
    let (name, link) = (format!("{uuid:032x}"), |number| folder.join(format!("gpu-{number}")));
    let is_its = |&number: &u32| link(number).read_link().is_ok_and(|it| it == Path::new(&name));
    let entries = folder.read_dir().ok()?.flatten();
    let mut taken =
        entries.filter_map(|it| it.file_name().to_str()?.strip_prefix("gpu-")?.parse().ok());
    taken.find(is_its).or_else(|| {
        (wanted..MOST_GPUS).find(|number| {
            std::os::unix::fs::symlink(&name, link(*number)).is_ok() || is_its(number)
        })
    })
}

impl Agent {
    pub fn number_of(&self, device: Device) -> u32 {
        if let Some(&number) = lock(&KNOWN).get(&device.0) {
            return number;
        }
        // A program of one process keeps the numbers that it knows its GPUs by.
        let parent = std::os::unix::process::parent_id().to_string();
        let is_child = self.injection.is_some() && std::env::var(REAPER_VARIABLE) != Ok(parent);
        let own = std::env::var(VISIBLE_DEVICES_VARIABLE).ok().filter(|_| is_child);
        let wanted = place(device.0, own.as_deref(), self.config.visible_devices.as_deref());
        let wanted = wanted.unwrap_or(device.0);
        let claimed = || claim(self.link.folder()?.parent()?, device.uuid().ok()?, wanted);
        let number = claimed().unwrap_or(wanted);
        *lock(&KNOWN).entry(device.0).or_insert(number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_is_numbered_as_gpucount_sees_it() {
        assert_eq!(place(1, Some("5,3"), None), Some(3));
        assert_eq!(place(0, Some("6"), Some("4, 6")), Some(1));
        assert_eq!(place(0, Some("GPU-8f6c"), None), None);
    }

    #[test]
    fn two_gpus_never_share_a_number_and_one_keeps_its_own() {
        let folder = tempfile::tempdir().unwrap();
        let numbers = [(7, 0), (8, 0), (8, 5), (7, 1)]
            .map(|(uuid, wanted)| claim(folder.path(), uuid, wanted));
        assert_eq!(numbers, [0, 1, 1, 0].map(Some));
    }
}

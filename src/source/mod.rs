//! Reads each instruction of a kernel with its source line, its inlined functions and its text.

mod lines;
pub mod symbols;

use crate::names;
use crate::nvidia::cubin::Elf;

use anyhow::Result;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use std::collections::HashMap;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Mutex;

const INSTRUCTION_BYTES: usize = 16;
/// Marks the symbol of a kernel, as opposed to that of a function that kernels call.
const ENTRY: u8 = 0x10;
/// Separates the inlined functions around an instruction.
pub const WITHIN: &str = " > ";

/// nvdisasm takes half a second to start, so a cubin up to this size is listed once for all
/// kernels.
const LISTED_WHOLE: usize = 2 << 20;

fn run_nvdisasm(cubin: &[u8], symbol: Option<usize>) -> Option<Vec<u8>> {
    let mut file = tempfile::NamedTempFile::new().ok()?;
    file.write_all(cubin).ok()?;
    let only = symbol.iter().flat_map(|symbol| ["-fun".into(), symbol.to_string()]);
    let run = |program: &str| {
        Command::new(program)
            .arg("-c")
            .args(only.clone())
            .arg(file.path())
            .stdin(Stdio::null())
            .output()
            .ok()
    };
    Some(["nvdisasm", "/usr/local/cuda/bin/nvdisasm"].into_iter().find_map(run)?.stdout)
}

/// The text of each instruction in the symbol's section, where `nvdisasm` is installed.
fn disassemble(cubin: &[u8], symbol: usize, name: &str) -> Option<HashMap<u64, String>> {
    static LATEST: Mutex<Option<(u64, Vec<u8>)>> = Mutex::new(None);
    let symbol = (cubin.len() > LISTED_WHOLE).then_some(symbol);
    let key = xxhash_rust::xxh3::xxh3_64_with_seed(cubin, symbol.unwrap_or(0) as u64);
    let mut latest = LATEST.lock().ok()?;
    let known = latest.take().filter(|(known, _)| *known == key);
    let (_, listing) = latest.insert(known.or_else(|| Some((key, run_nvdisasm(cubin, symbol)?)))?);
    let (listing, heading) = (String::from_utf8_lossy(listing), format!(".text.{name}:"));
    let own = listing
        .lines()
        .skip_while(|line| *line != heading)
        .take_while(|line| !line.starts_with("//-----"));
    let instruction = |line: &str| {
        let (offset, text) = line.trim_start().strip_prefix("/*")?.split_once("*/")?;
        Some((
            u64::from_str_radix(offset, 16).ok()?,
            text.trim().trim_end_matches([';', ' ']).to_owned(),
        ))
    };
    Some(own.filter_map(instruction).collect())
}

pub struct Instruction {
    /// Empty for the kernel's own code.
    pub function: String,
    pub offset: u64,
    pub place: Option<(String, u64)>,
    /// The inlined functions around it, joined by `WITHIN`.
    pub inlined: String,
    pub text: Option<String>,
    /// The scoreboards that it waits for, plus 64 times those that it sets.
    pub barriers: Option<u16>,
}

/// Since Volta, bits 110 to 121 of an instruction hold the scoreboard that it sets when it has
/// written, the one that it sets when it has read, and a mask of those it waits for. 7 is none.
fn barriers(instruction: [u8; INSTRUCTION_BYTES]) -> u16 {
    let control = (u128::from_le_bytes(instruction) >> 110) as u16;
    let set = ((1 << (control & 7)) | (1 << (control >> 3 & 7))) & 63;
    (control >> 6 & 63) + 64 * set
}

pub fn instructions(cubin: &[u8], mangled: &str) -> Result<Vec<Instruction>> {
    let (Ok(elf), mut found) = (Elf::parse(cubin), Vec::new()) else { return Ok(Vec::new()) };
    let functions = || {
        elf.symbols()
            .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.section_index().is_some())
    };
    // `$kernel$function` is a callee that lies within the kernel's own section.
    let embedded = format!("${mangled}$");
    let callees: Vec<_> = functions()
        .filter_map(|it| {
            Some((it.address()..it.address() + it.size(), it.name().ok()?.strip_prefix(&embedded)?))
        })
        .collect();
    let is_separate = |symbol: &object::read::elf::ElfSymbol64<_>| {
        symbol.elf_symbol().st_other.0 & ENTRY == 0
            && symbol.name().is_ok_and(|name| !name.starts_with('$'))
    };
    let own: Vec<_> =
        functions().filter(|symbol| symbol.name() == Ok(mangled) || is_separate(symbol)).collect();
    let sections: Vec<usize> =
        own.iter().filter_map(|symbol| Some(symbol.section_index()?.0)).collect();
    let places = lines::read(&elf, &sections).unwrap_or_default();
    for (symbol, section) in own.iter().zip(sections) {
        let name = symbol.name()?;
        let texts = if name == mangled {
            disassemble(cubin, symbol.index().0, name).unwrap_or_default()
        } else {
            HashMap::new()
        };
        let places = places.get(&section).map_or(&[][..], Vec::as_slice);
        let code = elf
            .section_by_index(object::SectionIndex(section))
            .and_then(|it| it.data())
            .unwrap_or_default();
        for offset in (0..symbol.size().min(cubin.len() as u64)).step_by(INSTRUCTION_BYTES) {
            let place = places[..places.partition_point(|place| place.offset <= offset)]
                .last()
                .filter(|place| place.line > 0);
            let called = callees
                .iter()
                .find(|(range, _)| range.contains(&offset))
                .map(|&(_, name)| name)
                .or((name != mangled).then_some(name));
            let chain = called
                .into_iter()
                .chain(place.iter().flat_map(|place| place.inlined.iter().map(String::as_str)));
            let chain = chain.map(names::function).collect::<Vec<_>>().join(WITHIN);
            found.push(Instruction {
                function: if name == mangled { "" } else { name }.into(),
                offset,
                place: place.map(|place| (place.file.clone(), place.line)),
                inlined: chain,
                text: texts.get(&offset).cloned(),
                barriers: code
                    .get(offset as usize..)
                    .and_then(|rest| Some(barriers(*rest.first_chunk()?))),
            });
        }
    }
    Ok(found)
}

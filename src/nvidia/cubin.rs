//! What the symbol table of a module's machine code says.

use object::{Object, ObjectSection, ObjectSymbol, SymbolKind, read::elf::ElfFile64};
use std::collections::HashSet;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

pub type Elf<'a> = ElfFile64<'a, object::LittleEndian>;

#[derive(Default)]
pub struct Symbols {
    /// Of the code alone, since debug sections can hold paths that change from run to run.
    pub hash: u64,
    functions: HashSet<u64>,
    /// Variables that kernels can write.
    pub globals: Vec<String>,
    /// Variables that kernels only read, which may still hold pointers.
    pub constants: Vec<String>,
    /// Its kernels call `malloc` or launch other kernels, whose state lies in the device heap.
    pub uses_heap: bool,
}

impl Symbols {
    pub fn read(cubin: &[u8]) -> Option<Self> {
        let elf = Elf::parse(cubin).ok()?;
        let mut hash = Xxh3Default::new();
        for section in elf.sections() {
            if section.name().is_ok_and(|name| name.starts_with(".text")) {
                hash.update(section.data().ok()?);
            }
        }
        let mut found = Self { hash: hash.digest(), ..Self::default() };
        for symbol in elf.symbols() {
            let name = symbol.name().ok()?;
            let Some(section) = symbol.section_index() else {
                found.uses_heap |= matches!(name, "malloc" | "free") || name.contains("cudaCDP");
                continue;
            };
            // The compiler's own tables and string literals, which nothing writes.
            let generated = name.starts_with(['$', '.']) || name.starts_with("__unnamed_");
            match elf.section_by_index(section).ok()?.name().ok()? {
                _ if symbol.kind() == SymbolKind::Text => {
                    found.functions.insert(xxh3_64(name.as_bytes()));
                }
                _ if generated || symbol.size() == 0 => {}
                ".nv.global" | ".nv.global.init" => found.globals.push(name.into()),
                ".nv.constant3" => found.constants.push(name.into()),
                _ => {}
            }
        }
        Some(found)
    }

    pub fn defines(&self, function: &str) -> bool {
        self.functions.contains(&xxh3_64(function.as_bytes()))
    }
}

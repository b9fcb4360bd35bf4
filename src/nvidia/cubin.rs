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
    /// The functions that may call `malloc`, whose state lies in the device heap.
    heap_users: HashSet<u64>,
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
                continue;
            };
            // The compiler's own tables and string literals, which nothing writes.
            let generated = name.starts_with(['$', '.']) || name.starts_with("__unnamed_")
    // The tables of the runtime for dynamic parallelism.
    || name.contains("_cuda_device_runtime_")
        || name.starts_with("cudartError")
        || name.starts_with("__CNPRT");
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
        found.heap_users = heap_users(&elf).unwrap_or_else(|| found.functions.clone());
        Some(found)
    }

    pub fn uses_heap(&self, function: &str) -> bool {
        self.heap_users.contains(&xxh3_64(function.as_bytes()))
    }

    pub fn defines(&self, function: &str) -> bool {
        self.functions.contains(&xxh3_64(function.as_bytes()))
    }
}

/// `None` if the module uses the heap and its call graph does not say where.
fn heap_users(elf: &Elf) -> Option<HashSet<u64>> {
    let is_heap = |name: &str| {
        matches!(name, "malloc" | "free") || name.contains("CDP") && name.contains("Malloc")
    };
    let entries = elf.symbols().filter(|symbol| symbol.name().is_ok_and(is_heap));
    let mut reached: HashSet<u32> = entries.map(|symbol| symbol.index().0 as u32).collect();
    let direct = reached.len();
    if direct == 0 {
        return Some(HashSet::new());
    }
    // Pairs of symbol indices, caller then callee. After the second marker they describe calls
    // through pointers, which could go anywhere.
    let words = elf.section_by_name(".nv.callgraph")?.data().ok()?.as_chunks().0;
    let pairs: Vec<[u32; 2]> =
        words.as_chunks().0.iter().map(|pair| pair.map(u32::from_le_bytes)).collect();
    let mut lists = pairs.split(|&[caller, _]| caller == 0).skip(1);
    let calls = lists.next().filter(|_| lists.all(<[_]>::is_empty))?;
    while let Some([caller, _]) =
        calls.iter().find(|[caller, callee]| reached.contains(callee) && !reached.contains(caller))
    {
        reached.insert(*caller);
    }
    let name = |index: u32| {
        Some(xxh3_64(
            elf.symbol_by_index(object::SymbolIndex(index as usize)).ok()?.name_bytes().ok()?,
        ))
    };
    (reached.len() > direct).then(|| reached.into_iter().filter_map(name).collect())
}

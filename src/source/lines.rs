//! Reads a cubin's line table, with the vendor opcodes that say what was inlined where.

use crate::nvidia::cubin::Elf;
use gimli::{EndianSlice, LineInstruction, LineRow, LittleEndian, Reader};
use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget};
use std::collections::HashMap;

/// Takes the number of the row that holds the call, or 0, and the callee's name in `.debug_str`.
const INLINED_CALL: u8 = 0x90;
const FUNCTION_NAME: u8 = 0x91;
const DEEPEST_INLINING: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    /// Within the function's section.
    pub offset: u64,
    pub file: String,
    pub line: u64,
    /// The mangled names of the inlined functions around it, outermost first.
    pub inlined: Vec<String>,
}

struct Row {
    place: Place,
    /// The index of the row of the call that it was inlined for.
    caller: Option<usize>,
}

/// The toolkit's wrappers of single instructions, whose callers are what people want to see.
fn is_intrinsic(file: &str) -> bool {
    let name = file.rsplit('/').next().unwrap_or(file);
    file.contains("/crt/")
        || name.ends_with(".hpp")
            && ["sm_", "device_", "cuda_fp", "cuda_bf"].iter().any(|start| name.starts_with(start))
}

fn without_intrinsics(rows: &[Row]) -> Vec<Place> {
    let resolve = |row: &Row| {
        let mut frames =
            std::iter::successors(Some(row), |row| rows.get(row.caller?)).take(DEEPEST_INLINING);
        Place {
            offset: row.place.offset,
            ..frames.find(|frame| !is_intrinsic(&frame.place.file)).unwrap_or(row).place.clone()
        }
    };
    rows.iter().map(resolve).collect()
}

/// The places of each code section, by ascending offset. Of equal offsets the last one holds.
pub fn read(elf: &Elf, wanted: &[usize]) -> Option<HashMap<usize, Vec<Place>>> {
    let section = elf.section_by_name(".debug_line")?;
    let data = section.data().ok()?;
    let strings = elf
        .section_by_name(".debug_str")
        .and_then(|section| section.data().ok())
        .unwrap_or_default();
    // Each sequence starts by setting its address, which only the relocation there gives a meaning.
    let mut starts: Vec<_> = section.relocations().collect();
    starts.sort_by_key(|(offset, _)| *offset);
    let mut starts = starts.into_iter().map(|(_, relocation)| {
        let RelocationTarget::Symbol(symbol) = relocation.target() else { return None };
        let symbol = elf.symbol_by_index(symbol).ok()?;
        Some((symbol.section_index()?.0, symbol.address().wrapping_add_signed(relocation.addend())))
    });
    let (mut places, mut unit): (HashMap<usize, Vec<Place>>, usize) = Default::default();
    while unit < data.len() {
        let mut program = gimli::DebugLine::new(data, LittleEndian)
            .program(gimli::DebugLineOffset(unit), 8, None, None)
            .ok()?;
        let header = program.header().clone();
        unit += header.unit_length() + 4;
        // The header ends with where this unit's names start in `.debug_str`.
        let body = header.raw_program_buf().offset_from(EndianSlice::new(data, LittleEndian));
        let base = u32::from_le_bytes(*data.get(..body)?.last_chunk()?) as usize;
        let name_at = |offset: u64| {
            let text = std::ffi::CStr::from_bytes_until_nul(
                strings.get(base.checked_add(offset as usize)?..)?,
            )
            .ok()?;
            Some(text.to_string_lossy().into_owned())
        };
        let path = |row: &LineRow| {
            let file = row.file(&header)?;
            let text = |value| {
                if let gimli::AttributeValue::String(text) = value {
                    Some(EndianSlice::to_string_lossy(&text).into_owned())
                } else {
                    None
                }
            };
            let folder = file.directory(&header).and_then(text).unwrap_or_default();
            Some(
                std::path::Path::new(&folder)
                    .join(text(file.path_name())?)
                    .to_string_lossy()
                    .into_owned(),
            )
        };
        let (mut state, mut instructions) = (LineRow::new(&header), header.instructions());
        let (mut rows, mut start, mut caller, mut callee): (Vec<Row>, _, _, _) =
            (Vec::new(), None, None, None);
        while let Some(instruction) = instructions.next_instruction(&header).ok()? {
            match instruction {
                LineInstruction::SetAddress(_) => {
                    start = starts.next().flatten().filter(|(section, _)| wanted.contains(section))
                }
                LineInstruction::UnknownExtended(gimli::DwLne(INLINED_CALL), mut operands) => {
                    caller = (operands.read_uleb128().ok()? as usize).checked_sub(1);
                    callee = name_at(operands.read_uleb128().ok()?);
                }
                LineInstruction::UnknownExtended(gimli::DwLne(FUNCTION_NAME), mut operands) => {
                    callee = name_at(operands.read_uleb128().ok()?)
                }
                _ => {}
            }
            if !state.execute(instruction, &mut program).ok()? {
                continue;
            }
            match start {
                Some((section, _)) if state.end_sequence() => {
                    places
                        .entry(section)
                        .or_default()
                        .extend(without_intrinsics(&std::mem::take(&mut rows)));
                    caller = None;
                }
                Some((_, base)) => {
                    let outer = caller
                        .and_then(|caller| rows.get(caller))
                        .map(|row| row.place.inlined.iter().take(DEEPEST_INLINING).cloned());
                    let inlined = outer
                        .map(|outer| outer.chain(callee.clone()).collect())
                        .unwrap_or_default();
                    let line = state.line().map_or(0, u64::from);
                    rows.push(Row {
                        place: Place {
                            offset: base.wrapping_add(state.address()),
                            file: path(&state).unwrap_or_default(),
                            line,
                            inlined,
                        },
                        caller,
                    });
                }
                None => caller = None,
            }
            state.reset(&header);
        }
    }
    places.values_mut().for_each(|places| places.sort_by_key(|place| place.offset));
    Some(places)
}

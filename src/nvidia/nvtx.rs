//! Receives the program's NVTX ranges, by filling in the function tables that NVTX offers a tool.

use super::slice;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::sync::{Mutex, OnceLock};

/// A range call. The domain is empty for the default one.
#[derive(Clone, Copy)]
pub enum RangeCall<'a> {
    Push { domain: &'a str, name: &'a str },
    Pop { domain: &'a str },
    Start { domain: &'a str, name: &'a str },
    End(u64),
}

/// Returns the depth for a push or pop, and the range's ID for a start. It must not unwind.
type Handler = fn(RangeCall) -> i64;
static HANDLER: OnceLock<Handler> = OnceLock::new();

fn send(call: RangeCall) -> i64 {
    HANDLER.get().map_or(0, |handler| handler(call))
}

#[repr(C)]
struct Attributes {
    unused: [u32; 8],
    message_type: u32,
    message: *const c_void,
}

/// Domains and registered strings are handed out as pointers to strings that are never freed.
type Registered = *const String;

unsafe fn registered(handle: Registered) -> &'static str {
    // SAFETY: the handle is null, or came from `register`.
    unsafe { handle.as_ref() }.map_or("", String::as_str)
}

unsafe fn text<'a>(pointer: *const c_char) -> Cow<'a, str> {
    // SAFETY: the program passed null, or a string that ends with a NUL.
    unsafe { pointer.as_ref().map_or("".into(), |_| CStr::from_ptr(pointer).to_string_lossy()) }
}

fn register(text: impl Into<String>) -> Registered {
    Box::into_raw(Box::new(text.into()))
}

unsafe fn wide(mut pointer: *const u32) -> String {
    let mut text = String::new();
    // SAFETY: the program passed null, or a wide string that ends with a NUL.
    unsafe {
        while let Some(&code) = pointer.as_ref().filter(|&&code| code != 0) {
            text.push(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER));
            pointer = pointer.add(1);
        }
    }
    text
}

unsafe fn message<'a>(attributes: *const Attributes) -> Cow<'a, str> {
    // SAFETY: the message is of the type that the attributes name.
    unsafe {
        match attributes.as_ref().map(|attributes| (attributes.message_type, attributes.message)) {
            Some((1, message)) => text(message.cast()),
            Some((2, message)) => wide(message.cast()).into(),
            Some((3, message)) => registered(message.cast()).into(),
            _ => "".into(),
        }
    }
}

fn push(domain: &str, name: impl AsRef<str>) -> i32 {
    send(RangeCall::Push { domain, name: name.as_ref() }) as i32
}

fn start(domain: &str, name: impl AsRef<str>) -> u64 {
    send(RangeCall::Start { domain, name: name.as_ref() }) as u64
}

/// A slot of a function table, and a C function to put in it.
macro_rules! slot {
    ($index:expr, fn($($name:ident: $type:ty),*) -> $result:ty $body:block) => {{
        #[allow(unused_unsafe)]
        unsafe extern "C" fn function($($name: $type),*) -> $result {
            // SAFETY: NVTX passes on the program's arguments, which its interface requires valid.
            unsafe { $body }
        }
        ($index, function as *const c_void)
    }};
}

pub type ExportTables = unsafe extern "C" fn(u32) -> *const c_void;

/// # Safety
/// `tables` is the function that NVTX passed to `InitializeInjectionNvtx2`.
pub unsafe fn attach(tables: ExportTables, handler: Handler) -> bool {
    type Slots = *const *mut *const c_void;
    #[repr(C)]
    struct Callbacks {
        size: usize,
        module: unsafe extern "C" fn(u32, *mut Slots, *mut u32) -> i32,
    }
    const CALLBACKS: u32 = 1;
    HANDLER.get_or_init(|| handler);
    let core = [
        slot!(4, fn(event: *const Attributes) -> u64 { start("", message(event)) }),
        slot!(5, fn(name: *const c_char) -> u64 { start("", text(name)) }),
        slot!(6, fn(name: *const u32) -> u64 { start("", wide(name)) }),
        slot!(7, fn(id: u64) -> () {
            send(RangeCall::End(id));
        }),
        slot!(8, fn(event: *const Attributes) -> i32 { push("", message(event)) }),
        slot!(9, fn(name: *const c_char) -> i32 { push("", text(name)) }),
        slot!(10, fn(name: *const u32) -> i32 { push("", wide(name)) }),
        slot!(11, fn() -> i32 { send(RangeCall::Pop { domain: "" }) as i32 }),
    ];
    let domains = [
        slot!(2, fn(domain: Registered, event: *const Attributes) -> u64 {
            start(registered(domain), message(event))
        }),
        slot!(3, fn(_domain: Registered, id: u64) -> () {
            send(RangeCall::End(id));
        }),
        slot!(4, fn(domain: Registered, event: *const Attributes) -> i32 {
            push(registered(domain), message(event))
        }),
        slot!(5, fn(domain: Registered) -> i32 {
            send(RangeCall::Pop { domain: registered(domain) }) as i32
        }),
        slot!(10, fn(_domain: Registered, name: *const c_char) -> Registered {
            register(text(name))
        }),
        slot!(11, fn(_domain: Registered, name: *const u32) -> Registered { register(wide(name)) }),
        slot!(12, fn(name: *const c_char) -> Registered { register(text(name)) }),
        slot!(13, fn(name: *const u32) -> Registered { register(wide(name)) }),
    ];
    // SAFETY: each table has `length` pointers to slots, and each function has its slot's
    // signature.
    unsafe {
        let Some(callbacks) = tables(CALLBACKS).cast::<Callbacks>().as_ref() else { return false };
        for (module, functions) in [(1, &core), (5, &domains)] {
            let (mut slots, mut length): (Slots, u32) = (std::ptr::null(), 0);
            if (callbacks.module)(module, &raw mut slots, &raw mut length) == 0 {
                continue;
            }
            for &(index, function) in functions.iter().filter(|(index, _)| *index < length) {
                if let Some(slot) = (*slots.add(index as usize)).as_mut() {
                    *slot = function;
                }
            }
        }
    }
    true
}

/// The start of what NVTX passes to `InitializeInjectionNvtxExtension`.
#[repr(C)]
pub struct Extension {
    versions: [u16; 2],
    module: u16,
    compatibility: u16,
    segment_count: usize,
    segments: *const Segment,
}

#[repr(C)]
struct Segment {
    id: usize,
    slot_count: usize,
    slots: *mut *const c_void,
}

#[repr(C)]
struct Payload {
    schema: u64,
    size: usize,
    bytes: *const u8,
}

#[repr(C)]
struct SchemaEntry {
    flags: u64,
    kind: u64,
    unused: [usize; 3],
    offset: usize,
    reserved: [usize; 2],
}

#[repr(C)]
struct Schema {
    fields: u64,
    name: *const c_char,
    unused: [u64; 2],
    entries: *const SchemaEntry,
    entry_count: usize,
    sizes: [usize; 2],
    id: u64,
}

/// For each schema its name, and the offset of a pointer to its message, with whether that is a
/// registered string.
type Schemas = BTreeMap<u64, (String, Option<(usize, bool)>)>;
static SCHEMAS: Mutex<Schemas> = Mutex::new(BTreeMap::new());

unsafe fn register_schema(schema: *const Schema) -> u64 {
    const HAS_NAME: u64 = 1 << 1;
    const HAS_ID: u64 = 1 << 8;
    const FIRST_FREE_ID: u64 = 1 << 32;
    const POINTER: u64 = 1 << 1;
    const MESSAGE: u64 = 1 << 10;
    const C_STRINGS: [u64; 2] = [75, 76];
    const REGISTERED: u64 = 80;
    // SAFETY: the program passed a schema, whose mask says which fields it has.
    unsafe {
        let (Some(schema), Ok(mut known)) = (schema.as_ref(), SCHEMAS.lock()) else { return 0 };
        let message = slice(schema.entries, schema.entry_count).iter().enumerate().find_map(
            |(index, entry)| {
                let readable = entry.kind == REGISTERED
                    || C_STRINGS.contains(&entry.kind) && entry.flags & POINTER != 0;
                // After the first entry, an offset of 0 leaves the layout to be worked out.
                (entry.flags & MESSAGE != 0 && readable && (index == 0 || entry.offset > 0))
                    .then_some((entry.offset, entry.kind == REGISTERED))
            },
        );
        let name = if schema.fields & HAS_NAME == 0 { "".into() } else { text(schema.name) };
        let id = if schema.fields & HAS_ID == 0 {
            FIRST_FREE_ID + known.len() as u64
        } else {
            schema.id
        };
        known.insert(id, (name.into(), message));
        id
    }
}

/// The message in one of the payloads, or else the name of a schema.
unsafe fn payload_name(payloads: *const Payload, count: usize) -> String {
    let Ok(known) = SCHEMAS.lock() else { return String::new() };
    // SAFETY: the program passed that many payloads, each laid out as its schema says.
    unsafe {
        let described =
            || slice(payloads, count).iter().filter_map(|it| Some((it, known.get(&it.schema)?)));
        let message = described().find_map(|(payload, (_, message))| {
            let (offset, is_registered) =
                message.filter(|(offset, _)| offset + 8 <= payload.size)?;
            let pointer = payload.bytes.add(offset).cast::<*const c_char>().read_unaligned();
            Some(if is_registered {
                registered(pointer.cast()).into()
            } else {
                text(pointer).into()
            })
        });
        let name = || described().map(|(_, (name, _))| name.clone()).find(|name| !name.is_empty());
        message.or_else(name).unwrap_or_else(|| "(payload)".into())
    }
}

/// Fills in the functions for ranges with payloads. Other extensions are left to do nothing.
///
/// # Safety
/// `extension` is what NVTX passed.
pub unsafe fn attach_extension(extension: *const Extension, handler: Handler) {
    const PAYLOADS: u16 = 2;
    HANDLER.get_or_init(|| handler);
    let functions = [
        slot!(0, fn(_domain: Registered, schema: *const Schema) -> u64 { register_schema(schema) }),
        slot!(3, fn(domain: Registered, payloads: *const Payload, count: usize) -> i32 {
            push(registered(domain), payload_name(payloads, count))
        }),
        slot!(4, fn(domain: Registered) -> i32 {
            send(RangeCall::Pop { domain: registered(domain) }) as i32
        }),
        slot!(5, fn(domain: Registered, payloads: *const Payload, count: usize) -> u64 {
            start(registered(domain), payload_name(payloads, count))
        }),
        slot!(6, fn(_domain: Registered, id: u64) -> () {
            send(RangeCall::End(id));
        }),
        // Whether a domain is enabled. Python's package opens no range in one that is not.
        slot!(7, fn(_domain: Registered) -> u8 { 1 }),
    ];
    // SAFETY: the segment has that many slots, and each function has its slot's signature.
    unsafe {
        let payloads = extension.as_ref().filter(|it| it.module == PAYLOADS);
        let Some(segment) = payloads.and_then(|it| slice(it.segments, it.segment_count).first())
        else {
            return;
        };
        for (index, function) in
            functions.into_iter().filter(|(index, _)| *index < segment.slot_count)
        {
            *segment.slots.add(index) = function;
        }
    }
}

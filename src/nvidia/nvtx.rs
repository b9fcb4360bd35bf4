//! Receives the program's NVTX ranges, by filling in the function tables that NVTX offers a tool.

use super::text;
use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

/// A range call. The domain is empty for the default one.
pub enum RangeCall {
    Push { domain: String, name: String },
    Pop { domain: String },
    Start { domain: String, name: String },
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

unsafe fn registered(handle: Registered) -> String {
    // SAFETY: the handle is null, or came from `register`.
    unsafe { handle.as_ref() }.cloned().unwrap_or_default()
}

fn register(text: String) -> Registered {
    Box::into_raw(Box::new(text))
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

unsafe fn message(attributes: *const Attributes) -> String {
    // SAFETY: the message is of the type that the attributes name.
    unsafe {
        match attributes.as_ref().map(|attributes| (attributes.message_type, attributes.message)) {
            Some((1, message)) => text(message.cast()),
            Some((2, message)) => wide(message.cast()),
            Some((3, message)) => registered(message.cast()),
            _ => String::new(),
        }
    }
}

fn push(domain: String, name: String) -> i32 {
    send(RangeCall::Push { domain, name }) as i32
}

fn start(domain: String, name: String) -> u64 {
    send(RangeCall::Start { domain, name }) as u64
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
        slot!(4, fn(event: *const Attributes) -> u64 { start(String::new(), message(event)) }),
        slot!(5, fn(name: *const c_char) -> u64 { start(String::new(), text(name)) }),
        slot!(6, fn(name: *const u32) -> u64 { start(String::new(), wide(name)) }),
        slot!(7, fn(id: u64) -> () {
            send(RangeCall::End(id));
        }),
        slot!(8, fn(event: *const Attributes) -> i32 { push(String::new(), message(event)) }),
        slot!(9, fn(name: *const c_char) -> i32 { push(String::new(), text(name)) }),
        slot!(10, fn(name: *const u32) -> i32 { push(String::new(), wide(name)) }),
        slot!(11, fn() -> i32 { send(RangeCall::Pop { domain: String::new() }) as i32 }),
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
    // SAFETY: each table has `length` pointers to slots, and each function has its slot's signature.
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

//! Runs `pytorch.py` in a program that has imported PyTorch.

use crate::agent::process::{guarded, own_agent};
use crate::ffi::python::{Gil, Python, TextReceiver};
use std::ffi::CString;
use std::sync::atomic::{AtomicBool, Ordering};

static HOOKED: AtomicBool = AtomicBool::new(false);

struct Notes;

impl TextReceiver for Notes {
    fn receive(text: String) {
        guarded(|| own_agent().map(|agent| agent.link.note(text)));
    }
}

/// Call it on the main thread. It does nothing until the program has imported PyTorch.
pub fn hook(gil: &Gil) {
    if HOOKED.load(Ordering::Relaxed) || !gil.has_imported(c"torch.nn.functional") {
        return;
    }
    let Some(agent) = own_agent() else { return };
    HOOKED.store(true, Ordering::Relaxed);
    let follows = agent.config.trace.is_some_and(|trace| trace.python);
    let script = include_str!("pytorch.py");
    let source = format!("{script}\ninstall({}, bool({}))", Notes::address(), u8::from(follows));
    if !CString::new(source).is_ok_and(|source| gil.run(&source)) && follows {
        let text = "launches have no operators, because this PyTorch lacks a function that \
                    gpucount uses to follow them";
        agent.link.note(text.into());
    }
}

/// Call it on the main thread. No Python code runs, since `torch.compile` may be tracing.
pub fn follow_operators(gil: &Gil, follows: bool) {
    gil.call(if follows { c"unmute" } else { c"mute" });
}

/// Has the main thread call `hook` before its next bytecode.
pub fn hook_soon() {
    if let Some(python) = Python::get().filter(|_| !HOOKED.load(Ordering::Relaxed)) {
        python.soon(|| _ = guarded(|| Python::get()?.enter(hook)));
    }
}

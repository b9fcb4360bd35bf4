//! Learns about each kernel once: its name, its module, and that module's variables.

use super::memory::{Memory, Pointers};
use crate::agent::helper::lock;
use crate::agent::process::{Agent, RUN};
use crate::journal::{Record, Shape, traced_key};
use crate::nvidia::cubin::Symbols;
use crate::nvidia::driver::{self, Context, Device, Function, Handle, Module};
use crate::nvidia::launch::Geometry;
use crate::nvidia::{Result, Span};
use crate::selection::Filter;
use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

pub struct Code {
    symbols: Symbols,
    /// Kept only for the source view.
    pub cubin: Vec<u8>,
}

struct Loaded {
    id: u32,
    context: Context,
    handle: Option<Module>,
    thread: rustix::thread::Pid,
    code: Arc<Code>,
}

/// Modules load in the middle of other calls, so they have a lock of their own.
static MODULES: Mutex<Vec<Loaded>> = Mutex::new(Vec::new());
static UNLOADS: AtomicU64 = AtomicU64::new(0);

pub fn module_loaded(context: Context, id: u32, cubin: &[u8]) {
    let Some(symbols) = Symbols::read(cubin) else { return };
    let keep = RUN.as_ref().is_some_and(|(_, config)| config.keeps_code);
    let code = Arc::new(Code { symbols, cubin: if keep { cubin.into() } else { Vec::new() } });
    lock(&MODULES).push(Loaded {
        id,
        context,
        handle: None,
        thread: rustix::thread::gettid(),
        code,
    });
}

pub fn module_unloading(id: u32) {
    lock(&MODULES).retain(|module| module.id != id);
    UNLOADS.fetch_add(1, Ordering::SeqCst);
}

/// How many modules the process has unloaded.
pub fn unloads() -> u64 {
    UNLOADS.load(Ordering::SeqCst)
}

/// This thread's `cuModuleLoad*` has returned `handle`.
pub fn name_latest_module(handle: Module) {
    let thread = rustix::thread::gettid();
    if let Some(module) = lock(&MODULES).iter_mut().rfind(|module| module.thread == thread) {
        module.handle.get_or_insert(handle);
    }
}

/// CUPTI gives a module's code without its handle. Where the program did not load the module
/// itself, it is the latest one without a handle that defines the function.
fn code_of(context: Context, handle: Module, function: &str) -> Option<Arc<Code>> {
    let mut modules = lock(&MODULES);
    let find = |wanted: &dyn Fn(&Loaded) -> bool| {
        modules.iter().rposition(|module| wanted(module) && module.code.symbols.defines(function))
    };
    let index = find(&|module| module.handle == Some(handle))
        .or_else(|| find(&|module| module.handle.is_none() && module.context == context))
        .or_else(|| find(&|_| true))?;
    modules[index].handle.get_or_insert(handle);
    Some(modules[index].code.clone())
}

pub struct Kernel {
    pub mangled: String,
    /// Its key in the timeline, which knows only names.
    pub traced: u64,
    pub function: Function,
    pub device: Device,
    /// The offset and size of each.
    pub parameters: Result<Vec<(usize, usize)>>,
    /// Which of them its name declares as pointers, once that has been needed.
    declared: OnceLock<Option<Vec<bool>>>,
    pub code: Option<Arc<Code>>,
    pub name_accepted: bool,
    /// It waits for other GPUs, which a replay would not answer.
    pub collective: bool,
    /// With no grid, block or dynamic shared memory.
    base: Shape,
}

impl Kernel {
    pub fn key(&self) -> u64 {
        self.base.kernel
    }

    /// The parameters that point to mapped host memory. `None` if other bytes look as if they do.
    ///
    /// A struct is often filled only in part. The rest is whatever the stack held, so the high half
    /// of an old pointer may follow a live index. Nothing tells that from a real pointer.
    pub fn host_pointers(&self, arguments: &[u8], memory: &Memory) -> Option<Pointers> {
        let (layout, mut pointers) = (self.parameters.as_ref().ok()?, Pointers::new());
        for (index, &(offset, size)) in layout.iter().enumerate() {
            let bytes = arguments.get(offset..offset + size).unwrap_or_default();
            let Some((_, target)) = memory.host_pointers(bytes, 1).pop() else { continue };
            let declared =
                self.declared.get_or_init(|| crate::names::pointer_parameters(&self.mangled));
            let is_pointer =
                declared.as_ref().is_none_or(|it| it.len() == layout.len() && it[index]);
            pointers.push((size == 8 && is_pointer).then_some((offset, target))?);
        }
        Some(pointers)
    }
    pub fn shape(&self, geometry: Geometry, cluster: [u32; 3]) -> Shape {
        Shape {
            grid: geometry.grid,
            block: geometry.block,
            dynamic_shared: geometry.shared,
            cluster: if cluster == [0; 3] { self.base.cluster } else { cluster },
            ..self.base
        }
    }
}

#[derive(Default)]
pub struct Kernels {
    by_handle: HashMap<(Context, Handle), Arc<Kernel>>,
    scanned: HashSet<Module>,
    unloads: u64,
}

impl Kernels {
    /// Drops what an unloaded module may have made stale, since the driver reuses handles.
    pub fn refresh(&mut self, memory: &mut Memory) {
        let unloads = unloads();
        if unloads != self.unloads {
            *self = Self { unloads, ..Self::default() };
            memory.recheck_globals(|span: Span| {
                [span.address, span.end() - 1]
                    .into_iter()
                    .all(|byte| driver::device_of(byte).is_some())
            });
        }
    }

    pub fn get(
        &mut self,
        context: Context,
        handle: Handle,
        filter: &Filter,
        memory: &mut Memory,
        agent: &Agent,
    ) -> Result<Arc<Kernel>> {
        if let Some(kernel) = self.by_handle.get(&(context, handle)) {
            return Ok(kernel.clone());
        }
        let function = handle.resolve()?;
        let mangled = function.name()?;
        let code = code_of(context, function.module, &mangled);
        if self.scanned.insert(function.module) {
            scan(context, function.module, code.as_deref(), memory);
        }
        memory.heap_in_use |= code.as_ref().is_some_and(|code| code.symbols.uses_heap(&mangled));
        let module = code.as_ref().map_or(0, |code| code.symbols.hash);
        let attribute = |number| function.attribute(number).map(|value| value as u32);
        let device = driver::current_device()?;
        let base = Shape {
            kernel: xxhash_rust::xxh3::xxh3_64_with_seed(mangled.as_bytes(), module),
            device: agent.number_of(device),
            cluster: Function::REQUIRED_CLUSTER.map(|number| attribute(number).unwrap_or(0)),
            static_shared: attribute(Function::STATIC_SHARED)?,
            registers: attribute(Function::REGISTERS)?,
            local: attribute(Function::LOCAL)?,
            ..Shape::default()
        };
        agent.link.write(&Record::Kernel { key: base.kernel, mangled: mangled.clone(), module });
        let kernel = Arc::new(Kernel {
            traced: traced_key(mangled.as_bytes()),
            name_accepted: filter.accepts_name(&mangled),
            collective: crate::names::is_collective(&mangled),
            device,
            parameters: function.parameters(),
            declared: OnceLock::new(),
            mangled,
            function,
            code,
            base,
        });
        if self.by_handle.is_empty() {
            agent.renew_exit_handler();
        }
        self.by_handle.insert((context, handle), kernel.clone());
        Ok(kernel)
    }
}

/// Adds a module's variables to the memory map. No driver call lists them.
fn scan(context: Context, module: Module, code: Option<&Code>, memory: &mut Memory) {
    let Some(Code { symbols, .. }) = code else {
        return memory.uncover(None, "a module whose symbols could not be read");
    };

    for name in &symbols.globals {
        match module.global(name) {
            Ok(span) => memory.add_global(context, span, driver::is_managed(span.address)),
            Err(_) => {
                memory.uncover(None, "a module variable whose address the driver does not give")
            }
        }
    }
    for span in symbols.constants.iter().filter_map(|name| module.global(name).ok()) {
        memory.add_global(context, span, false);
    }
}

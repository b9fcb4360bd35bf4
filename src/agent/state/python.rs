//! Reads a Python stack into lines and PyTorch module paths.

use crate::agent::helper::lock;
use crate::ffi::python::{self, Object};
use crate::journal::{Frame, FrameKind, TUNING, label_key};
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

/// Lines in these are the machinery between a user's code and the GPU.
const MACHINERY: [&str; 8] = [
    "-packages/torch/",
    "-packages/triton/",
    "-packages/jax/",
    "-packages/cupy/",
    "-packages/nvtx/",
    "/contextlib.py",
    "/threading.py",
    "/multiprocessing/",
];
/// What is launched below these files and functions only serves to compile or to tune a kernel.
const TUNERS: [(&str, &str); 4] = [
    ("/torch/_dynamo/convert_frame.py", "_compile"),
    ("/torch/_inductor/compile_fx.py", "compile_fx_inner"),
    ("/torch/_inductor/runtime/triton_heuristics.py", "bench"),
    ("/triton/runtime/autotuner.py", "_bench"),
];
const DEEPEST: usize = 200;

/// The labels of the modules down to each one, by its ID, from the latest forward pass.
static ANCESTRY: Mutex<BTreeMap<usize, Vec<Frame>>> = Mutex::new(BTreeMap::new());

static GENERATION: AtomicU32 = AtomicU32::new(0);

/// Has every thread give all its labels as new ones again.
pub fn forget() {
    GENERATION.fetch_add(1, Ordering::Relaxed);
    lock(&ANCESTRY).clear();
}

enum Code {
    /// The file and the function, and the label of each line seen.
    Shown(String, String, HashMap<i32, u64>),
    /// The call of a module, which is its `self`.
    ModuleCall,
    /// Made by `torch.compile`: the name of its file.
    Generated(String),
    Tuner,
    Hidden,
}

#[derive(Default)]
pub struct PythonStacks {
    generation: u32,
    /// By the ID of a code object, which is kept alive.
    codes: HashMap<usize, Code>,
    /// The path of a module and its label, by its caller's label, its own ID and its class's.
    paths: HashMap<(Option<u64>, usize, usize), (String, u64)>,
}

/// Whether `torch.compile` has generated a file in the folder that the user chose for it.
fn is_generated(file: &str) -> bool {
    let folder = std::env::var_os("TORCHINDUCTOR_CACHE_DIR").filter(|folder| !folder.is_empty());
    let folder = folder.and_then(|folder| std::path::absolute(folder).ok());
    // Its files lie in subfolders with two-letter names, and the user's own may lie beside those.
    let own =
        Path::new(file).parent().filter(|it| it.file_name().is_some_and(|name| name.len() == 2));
    folder.is_some_and(|folder| own.and_then(Path::parent) == Some(&folder))
}

/// Whether a name that is no file's stands for the program. Libraries run code from strings too.
fn is_program(name: &str) -> bool {
    name == "<stdin>" || name == "<string>" && std::env::args_os().any(|it| it == "-c")
}

fn describe(code: &Object) -> Option<Code> {
    let (file, function) =
        (code.attribute(c"co_filename")?.text()?, code.attribute(c"co_name")?.text()?);
    Some(match () {
        () if function == "_call_impl" && file.ends_with("torch/nn/modules/module.py") => {
            Code::ModuleCall
        }
        () if TUNERS.iter().any(|it| file.ends_with(it.0) && function == it.1) => Code::Tuner,
        () if file.starts_with('<') && !is_program(&file) => Code::Hidden,
        () if file.contains("/torchinductor_") || is_generated(&file) => {
            Code::Generated(file.rsplit('/').next()?.into())
        }
        () if MACHINERY.iter().any(|part| file.contains(part)) => Code::Hidden,
        () => Code::Shown(file, function, HashMap::new()),
    })
}

fn class_name(object: &Object) -> Option<String> {
    object.class()?.attribute(c"__name__")?.text()
}

/// `torch.compile` wraps a module in one that the user never wrote.
fn as_written(module: Object) -> Object {
    let is_wrapper = class_name(&module).is_some_and(|name| name == "OptimizedModule");
    let wrapped = is_wrapper.then(|| module.entries(c"_modules").pop()).flatten();
    wrapped.map_or(module, |(_, it)| it)
}

/// The names that lead from a module down to one of its descendants.
fn path_to(parent: &Object, wanted: usize, depth: usize) -> Option<String> {
    let children = parent.entries(c"_modules");
    let own =
        children.iter().find(|(_, child)| child.id() == wanted).and_then(|(name, _)| name.text());
    // Modules may refer to each other in a circle.
    let below = |(name, child): &(Object, Object)| {
        Some(format!("{}.{}", name.text()?, path_to(child, wanted, depth.checked_sub(1)?)?))
    };
    own.or_else(|| children.iter().find_map(below))
}

impl PythonStacks {
    /// A stack's lines and modules, outermost first, and the labels that are new. A
    /// module that is run again in the backward pass lacks its callers, and gets those that it had.
    pub fn read(
        &mut self,
        innermost: Option<Object<python::Frame>>,
        is_backward: bool,
    ) -> (Vec<Frame>, Vec<String>) {
        let generation = GENERATION.load(Ordering::Relaxed);
        if self.generation != generation {
            *self = Self { generation, ..Self::default() };
        }
        let (mut frames, mut modules, mut new) = (Vec::new(), Vec::new(), Vec::new());
        let (mut compiled, mut tuning) = (Vec::new(), Vec::new());
        for frame in std::iter::successors(innermost, Object::caller).take(DEEPEST) {
            let Some(code) = frame.code() else { continue };
            let known = self.codes.entry(code.id()).or_insert_with(|| {
                let described = describe(&code).unwrap_or(Code::Hidden);
                std::mem::forget(code);
                described
            });
            match known {
                Code::Shown(file, function, lines) => {
                    let label = lines.entry(frame.line()).or_insert_with_key(|line| {
                        new.push(format!("{file}:{line} {function}"));
                        label_key(&new[new.len() - 1])
                    });
                    frames.push((FrameKind::Line, *label));
                }
                Code::ModuleCall => modules.extend(frame.variable(c"self")),
                Code::Generated(file) if compiled.is_empty() => {
                    for (kind, text) in super::compiled::origin(file, frame.line()) {
                        compiled.push((kind, label_key(&text)));
                        new.push(text);
                    }
                }
                Code::Tuner => {
                    tuning = vec![(FrameKind::Operator, label_key(TUNING))];
                    new.push(TUNING.into());
                }
                Code::Generated(_) | Code::Hidden => {}
            }
        }
        frames.reverse();
        modules.reverse();
        let mut modules = Vec::from_iter(modules.into_iter().map(as_written));
        modules.dedup_by_key(|module| module.id());
        let innermost = modules.last().map(Object::id);
        let known =
            innermost.filter(|_| is_backward).and_then(|id| lock(&ANCESTRY).get(&id).cloned());
        let path = known.unwrap_or_else(|| self.path(&modules, &mut new));
        lock(&ANCESTRY).extend(innermost.filter(|_| !is_backward).map(|id| (id, path.clone())));
        ([frames, path, compiled, tuning].concat(), new)
    }

    /// The frames of modules that have called each other.
    fn path(&mut self, modules: &[Object], new: &mut Vec<String>) -> Vec<Frame> {
        let mut frames = Vec::new();
        let mut callers: Vec<(Option<u64>, usize, usize)> = Vec::new();
        for (depth, module) in modules.iter().enumerate() {
            let Some(class) = module.class() else { break };
            let key = (callers.last().map(|caller| self.paths[caller].1), module.id(), class.id());
            if !self.paths.contains_key(&key) {
                // As in `named_modules`, paths start below the outermost module, which goes by its
                // class.
                let above = |index: usize| {
                    if index == 0 {
                        String::new()
                    } else {
                        format!("{}.", self.paths[&callers[index]].0)
                    }
                };
                let owned = (0..depth).rev().find_map(|index| {
                    Some(above(index) + &path_to(&modules[index], module.id(), 4)?)
                });
                let by_class = || {
                    depth.checked_sub(1).map(above).unwrap_or_default()
                        + &class_name(module).unwrap_or_default()
                };
                let path = owned.unwrap_or_else(by_class).replace("._orig_mod", "");
                self.paths.insert(key, (path.clone(), label_key(&path)));
                new.push(path);
            }
            frames.push((FrameKind::Module, self.paths[&key].1));
            callers.push(key);
        }
        frames
    }
}

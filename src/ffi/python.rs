//! The CPython interpreter that the profiled program may be, through functions that every version
//! from 3.9 on exports. No struct's layout is assumed.

use libloading::os::unix::Library;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::ptr::{NonNull, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

type Raw = *mut c_void;

/// The namespace of all source that `Gil::run` runs.
static NAMES: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

macro_rules! functions {
    ($($name:ident: fn($($argument:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case)]
        pub struct Python {
            $($name: unsafe extern "C" fn($($argument),*) -> $result,)*
            /// From 3.12 on. Before that, all of a frame's locals have to be fetched.
            frame_variable: Option<unsafe extern "C" fn(Raw, *const c_char) -> Raw>,
        }

        impl Python {
            fn find() -> Option<Self> {
                let program = Library::this();
                // SAFETY: each symbol is the function of that name, whose signature is given.
                unsafe {
                    Some(Self {
                        $($name: *program.get(stringify!($name).as_bytes()).ok()?,)*
                        frame_variable: program.get(b"PyFrame_GetVarString").ok().map(|it| *it),
                    })
                }
            }
        }
    };
}

functions! {
    Py_IsInitialized: fn() -> c_int;
    Py_AddPendingCall: fn(extern "C" fn(Raw) -> c_int, Raw) -> c_int;
    Py_IncRef: fn(Raw) -> ();
    Py_DecRef: fn(Raw) -> ();
    Py_CompileString: fn(*const c_char, *const c_char, c_int) -> Raw;
    PyDict_Copy: fn(Raw) -> Raw;
    PyDict_GetItem: fn(Raw, Raw) -> Raw;
    PyDict_GetItemString: fn(Raw, *const c_char) -> Raw;
    PyDict_New: fn() -> Raw;
    PyDict_Next: fn(Raw, *mut isize, *mut Raw, *mut Raw) -> c_int;
    PyDict_SetItemString: fn(Raw, *const c_char, Raw) -> c_int;
    PyErr_Clear: fn() -> ();
    PyErr_Fetch: fn(*mut Raw, *mut Raw, *mut Raw) -> ();
    PyErr_Restore: fn(Raw, Raw, Raw) -> ();
    PyEval_EvalCode: fn(Raw, Raw, Raw) -> Raw;
    PyEval_GetBuiltins: fn() -> Raw;
    PyEval_GetFrame: fn() -> Raw;
    PyFrame_GetBack: fn(Raw) -> Raw;
    PyFrame_GetCode: fn(Raw) -> Raw;
    PyFrame_GetLineNumber: fn(Raw) -> c_int;
    PyGILState_Check: fn() -> c_int;
    PyGILState_Ensure: fn() -> c_int;
    PyGILState_GetThisThreadState: fn() -> Raw;
    PyGILState_Release: fn(c_int) -> ();
    PyImport_GetModuleDict: fn() -> Raw;
    PyLong_FromUnsignedLong: fn(u64) -> Raw;
    PyMapping_GetItemString: fn(Raw, *const c_char) -> Raw;
    PyObject_CallObject: fn(Raw, Raw) -> Raw;
    PyObject_GenericGetDict: fn(Raw, Raw) -> Raw;
    PyObject_GetAttrString: fn(Raw, *const c_char) -> Raw;
    PyObject_Type: fn(Raw) -> Raw;
    PySys_GetObject: fn(*const c_char) -> Raw;
    PyUnicode_AsUTF8: fn(Raw) -> *const c_char;
}

impl Python {
    /// `None` in a program that is not Python.
    pub fn get() -> Option<&'static Self> {
        static PYTHON: OnceLock<Option<Python>> = OnceLock::new();
        PYTHON.get_or_init(Self::find).as_ref().filter(|it| it.is_running())
    }

    /// Exit handlers and destructors may still use the GPU after the interpreter has gone.
    fn is_running(&self) -> bool {
        // SAFETY: the function may be called at any time.
        unsafe { (self.Py_IsInitialized)() != 0 }
    }

    /// Whether this thread has the interpreter's lock, or there is none to be had.
    pub fn is_locked_here(&self) -> bool {
        // SAFETY: the function may be called on any thread while there is an interpreter.
        !self.is_running() || unsafe { (self.PyGILState_Check)() != 0 }
    }

    /// Runs `work` with the interpreter's lock, unless this thread has never run Python. The caller
    /// must hold no lock that a thread with the interpreter's could be waiting for.
    pub fn enter<T>(&'static self, work: impl FnOnce(&Gil) -> T) -> Option<T> {
        self.is_running().then_some(())?;
        // SAFETY: the thread has a state, and `Gil` puts back the lock and any pending exception.
        unsafe {
            NonNull::new((self.PyGILState_GetThisThreadState)())?;
            let mut gil =
                Gil { python: self, state: (self.PyGILState_Ensure)(), exception: [null_mut(); 3] };
            let [kind, value, trace] = &mut gil.exception;
            (self.PyErr_Fetch)(kind, value, trace);
            Some(work(&gil))
        }
    }

    /// Has the main thread call `work` between two bytecodes, soon. Returns whether it will.
    pub fn soon(&self, work: fn()) -> bool {
        extern "C" fn call(work: Raw) -> c_int {
            // SAFETY: `soon` passed a function of this type.
            unsafe { std::mem::transmute::<Raw, fn()>(work)() };
            0
        }
        // SAFETY: the function needs no lock, only an interpreter.
        self.is_running() && unsafe { (self.Py_AddPendingCall)(call, work as Raw) == 0 }
    }
}

/// Something that Python code can hand a text to, through `ctypes`.
pub trait Receiver {
    /// It must not unwind.
    fn receive(text: String) -> u64;

    /// That of a C function which takes one string.
    fn address() -> usize {
        unsafe extern "C" fn call<It: Receiver + ?Sized>(text: *const c_char) -> u64 {
            // SAFETY: `ctypes` passes the bytes with a NUL after them.
            It::receive(unsafe { CStr::from_ptr(text) }.to_string_lossy().into())
        }
        call::<Self> as *const () as usize
    }
}

/// Something in `gc.callbacks`, through `ctypes`.
pub trait CollectionReceiver {
    /// It must not unwind.
    fn receive(is_start: bool);

    /// That of a C function which takes the phase as a wide string, and an object.
    fn address() -> usize {
        unsafe extern "C" fn call<It: CollectionReceiver + ?Sized>(phase: *const u32, _: Raw) {
            // SAFETY: the phase is "start" or "stop".
            It::receive(unsafe { *phase.add(2) } == u32::from('a'));
        }
        call::<Self> as *const () as usize
    }
}

pub struct Gil {
    python: &'static Python,
    state: c_int,
    exception: [Raw; 3],
}

impl Drop for Gil {
    fn drop(&mut self) {
        let [kind, value, trace] = self.exception;
        // SAFETY: this undoes what `enter` did.
        unsafe {
            (self.python.PyErr_Restore)(kind, value, trace);
            (self.python.PyGILState_Release)(self.state);
        }
    }
}

/// A reference to an object, which lives no longer than the lock is held.
pub struct Object<'a, Kind = ()>(NonNull<c_void>, &'a Gil, PhantomData<Kind>);
pub struct Frame;

impl Gil {
    /// # Safety
    /// `raw` is null, or a new reference to an object of that kind.
    unsafe fn own<Kind>(&self, raw: Raw) -> Option<Object<'_, Kind>> {
        if raw.is_null() {
            // SAFETY: the lock is held.
            unsafe { (self.python.PyErr_Clear)() };
        }
        Some(Object(NonNull::new(raw)?, self, PhantomData))
    }

    /// # Safety
    /// `raw` is null, or a live object of that kind.
    unsafe fn share<Kind>(&self, raw: Raw) -> Option<Object<'_, Kind>> {
        // SAFETY: the caller's promise.
        unsafe {
            (self.python.Py_IncRef)(raw);
            self.own(raw)
        }
    }

    pub fn frame(&self) -> Option<Object<'_, Frame>> {
        // SAFETY: the lock is held.
        unsafe { self.share((self.python.PyEval_GetFrame)()) }
    }

    /// The innermost frame of the first of these threads that runs Python, by `pthread_self`.
    pub fn frame_of(&self, threads: &[u64]) -> Option<Object<'_, Frame>> {
        let python = self.python;
        // SAFETY: the lock is held, and the function gives a dictionary of frames.
        unsafe {
            let function: Object =
                self.share((python.PySys_GetObject)(c"_current_frames".as_ptr()))?;
            let frames: Object =
                self.own((python.PyObject_CallObject)(function.raw(), null_mut()))?;
            threads.iter().find_map(|&thread| {
                let key: Object = self.own((python.PyLong_FromUnsignedLong)(thread))?;
                self.share((python.PyDict_GetItem)(frames.raw(), key.raw()))
            })
        }
    }

    pub fn has_imported(&self, module: &CStr) -> bool {
        let python = self.python;
        // SAFETY: the lock is held.
        unsafe {
            !(python.PyDict_GetItemString)((python.PyImport_GetModuleDict)(), module.as_ptr())
                .is_null()
        }
    }

    /// Calls a function that `run` has defined, if there is one, with no arguments. Returns its
    /// result if that is a text.
    pub fn call(&self, name: &CStr) -> Option<String> {
        let (python, names) = (self.python, NAMES.load(Ordering::Relaxed));
        // SAFETY: the lock is held, and the namespace is never freed.
        let call = || unsafe {
            let function: Object = self.share((python.PyDict_GetItemString)(
                NonNull::new(names)?.as_ptr(),
                name.as_ptr(),
            ))?;
            self.own::<()>((python.PyObject_CallObject)(function.raw(), null_mut()))
        };
        call()?.text()
    }

    /// Runs source in the agent's own namespace. Returns whether it raised nothing.
    pub fn run(&self, source: &CStr) -> bool {
        const WHOLE_FILE: c_int = 257;
        let python = self.python;
        // SAFETY: the lock is held, and each object outlives its use.
        let run = || unsafe {
            let code: Object = self.own((python.Py_CompileString)(
                source.as_ptr(),
                c"<gpucount>".as_ptr(),
                WHOLE_FILE,
            ))?;
            let names: Object = self
                .share(NAMES.load(Ordering::Relaxed))
                .or_else(|| self.own((python.PyDict_New)()))?;
            (python.PyDict_SetItemString)(
                names.raw(),
                c"__builtins__".as_ptr(),
                (python.PyEval_GetBuiltins)(),
            );
            (python.Py_IncRef)(names.raw());
            NAMES.store(names.raw(), Ordering::Relaxed);
            self.own::<()>((python.PyEval_EvalCode)(code.raw(), names.raw(), names.raw()))
        };
        run().is_some()
    }
}

impl<'a, Kind> Object<'a, Kind> {
    fn raw(&self) -> Raw {
        self.0.as_ptr()
    }

    /// Unique for as long as the object lives.
    pub fn id(&self) -> usize {
        self.raw() as usize
    }

    pub fn attribute(&self, name: &CStr) -> Option<Object<'a>> {
        // SAFETY: the lock is held.
        unsafe { self.1.own((self.1.python.PyObject_GetAttrString)(self.raw(), name.as_ptr())) }
    }

    pub fn class(&self) -> Option<Object<'a>> {
        // SAFETY: the lock is held.
        unsafe { self.1.own((self.1.python.PyObject_Type)(self.raw())) }
    }

    pub fn text(&self) -> Option<String> {
        // SAFETY: the lock is held, and the bytes live as long as the string.
        unsafe {
            let bytes = (self.1.python.PyUnicode_AsUTF8)(self.raw());
            (self.1.python.PyErr_Clear)();
            (!bytes.is_null()).then(|| CStr::from_ptr(bytes).to_string_lossy().into())
        }
    }

    /// The keys and values of a dictionary among the object's own attributes. No Python code runs.
    pub fn entries(&self, name: &CStr) -> Vec<(Object<'a>, Object<'a>)> {
        let (gil, python, mut entries) = (self.1, self.1.python, Vec::new());
        // SAFETY: the lock is held. No other thread can change the copy while it is walked, and
        // what is no dictionary gives no copy.
        unsafe {
            let own: Option<Object> =
                gil.own((python.PyObject_GenericGetDict)(self.raw(), null_mut()));
            let dictionary = own.and_then(|own| {
                let shared: Object =
                    gil.own((python.PyMapping_GetItemString)(own.raw(), name.as_ptr()))?;
                gil.own::<()>((python.PyDict_Copy)(shared.raw()))
            });
            let (mut position, mut key, mut value) = (0, null_mut(), null_mut());
            while dictionary.as_ref().is_some_and(|it| {
                (python.PyDict_Next)(it.raw(), &raw mut position, &raw mut key, &raw mut value) != 0
            }) {
                entries.extend(gil.share(key).zip(gil.share(value)));
            }
        }
        entries
    }
}

impl<'a> Object<'a, Frame> {
    pub fn caller(&self) -> Option<Self> {
        // SAFETY: the lock is held, and this is a frame.
        unsafe {
            NonNull::new((self.1.python.PyFrame_GetBack)(self.raw()))
                .map(|raw| Object(raw, self.1, PhantomData))
        }
    }

    pub fn code(&self) -> Option<Object<'a>> {
        // SAFETY: as in `caller`.
        unsafe { self.1.own((self.1.python.PyFrame_GetCode)(self.raw())) }
    }

    pub fn line(&self) -> i32 {
        // SAFETY: as in `caller`.
        unsafe { (self.1.python.PyFrame_GetLineNumber)(self.raw()) }
    }

    pub fn variable(&self, name: &CStr) -> Option<Object<'a>> {
        let python = self.1.python;
        // SAFETY: as in `caller`.
        unsafe {
            self.1.own(match python.frame_variable {
                Some(get) => get(self.raw(), name.as_ptr()),
                None => (python.PyMapping_GetItemString)(
                    self.attribute(c"f_locals")?.raw(),
                    name.as_ptr(),
                ),
            })
        }
    }
}

impl<Kind> Drop for Object<'_, Kind> {
    fn drop(&mut self) {
        // SAFETY: the lock is held, and the reference is ours.
        unsafe { (self.1.python.Py_DecRef)(self.raw()) };
    }
}

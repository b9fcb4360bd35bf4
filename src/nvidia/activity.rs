//! CUPTI's activity API: turns kinds of record on, and passes on the buffers that it fills.

use super::activity_records::{self, Activity};
use super::callbacks::{DRIVER_DOMAIN, RUNTIME_DOMAIN};
use super::library::Cupti;
use super::{Result, slice};
use std::ffi::CStr;
use std::sync::OnceLock;

/// Small, because CUPTI keeps a buffer back until every record in it is complete.
const BUFFER_BYTES: usize = 256 << 10;
type Buffer = [u64; BUFFER_BYTES / 8];

/// Receives the records of one buffer, and how many CUPTI has lost. It must not unwind.
type Handler = fn(&mut dyn Iterator<Item = Activity>, u64);

static RECEIVER: OnceLock<(&'static Cupti, Handler)> = OnceLock::new();

unsafe extern "C" fn give(buffer: *mut *mut u8, bytes: *mut usize, most_records: *mut usize) {
    // SAFETY: CUPTI passes three valid pointers, and takes a null buffer as a refusal.
    unsafe {
        *buffer = std::alloc::alloc(std::alloc::Layout::new::<Buffer>());
        *bytes = BUFFER_BYTES;
        *most_records = 0;
    }
}

unsafe extern "C" fn take(context: usize, stream: u32, buffer: *mut u8, _: usize, filled: usize) {
    let Some(&(cupti, handler)) = RECEIVER.get().filter(|_| !buffer.is_null()) else { return };
    type Next = unsafe extern "C" fn(*mut u8, usize, *mut *const u8) -> i32;
    // SAFETY: the buffer came from `give`. CUPTI steps through the records, so that their sizes,
    // which grow with its versions, are never assumed; their names outlive this call.
    unsafe {
        let mut lost = 0_usize;
        let _ =
            invoke!(cupti.cupti, cuptiActivityGetNumDroppedRecords(context, stream, &raw mut lost));
        if let Ok(next) = cupti.cupti.address(symbol!(cuptiActivityGetNextRecord)) {
            let next = std::mem::transmute::<*mut std::ffi::c_void, Next>(next);
            let mut record = std::ptr::null();
            let name = |address: u64| match address {
                0 => &[][..],
                _ => CStr::from_ptr(address as *const _).to_bytes(),
            };
            let records = std::iter::from_fn(|| {
                let found = filled > 0 && next(buffer, filled, &raw mut record) == 0;
                found.then(|| slice(record, filled - (record as usize - buffer as usize)))
            });
            handler(
                &mut records.filter_map(|bytes| activity_records::decode(bytes, name)),
                lost as u64,
            );
        }
        std::alloc::dealloc(buffer, std::alloc::Layout::new::<Buffer>());
    }
}

impl Cupti {
    pub fn receive_activity(&'static self, handler: Handler) -> Result<()> {
        RECEIVER.get_or_init(|| (self, handler));
        self.align_clock();
        let give: unsafe extern "C" fn(_, _, _) = give;
        let take: unsafe extern "C" fn(_, _, _, _, _) = take;
        // SAFETY: the callbacks are functions of this library, which is never unloaded.
        unsafe { invoke!(self.cupti, cuptiActivityRegisterCallbacks(give, take)) }
    }

    /// Has API records name threads as `gettid` does, and not by `pthread_self`.
    pub fn use_system_thread_ids(&self) {
        const SYSTEM: u32 = 1;
        // SAFETY: the argument is a plain number.
        let _ = unsafe { invoke!(self.cupti, cuptiSetThreadIdType(SYSTEM)) };
    }

    pub fn record_activity(&self, kind: u32, on: bool) -> Result<()> {
        // SAFETY: the argument is a plain number.
        unsafe {
            match on {
                true => invoke!(self.cupti, cuptiActivityEnable(kind)),
                false => invoke!(self.cupti, cuptiActivityDisable(kind)),
            }
        }
    }

    /// A forced flush also hands over records of work that has not ended.
    pub fn flush_activity(&self, forced: bool) -> Result<()> {
        // SAFETY: the argument is a plain number.
        unsafe { invoke!(self.cupti, cuptiActivityFlushAll(u32::from(forced))) }
    }

    /// Works only after the driver has started and before the first context exists.
    pub fn record_unified_memory(&self, gpu_faults: bool, cpu_faults: bool) -> Result<()> {
        use activity_records::{
            CPU_FAULT, DEVICE_TO_DEVICE, GPU_FAULT, TO_DEVICE, TO_HOST, UNIFIED_MEMORY,
        };
        #[repr(C, align(8))]
        struct Config([u32; 4]);
        const ALL_DEVICES: u32 = 2;
        let kinds = [
            Some(TO_DEVICE),
            Some(TO_HOST),
            Some(DEVICE_TO_DEVICE),
            gpu_faults.then_some(GPU_FAULT),
            cpu_faults.then_some(CPU_FAULT),
        ];
        let mut configs: Vec<_> =
            kinds.into_iter().flatten().map(|kind| Config([ALL_DEVICES, kind, 0, 1])).collect();
        // SAFETY: the list is as long as the count beside it.
        unsafe {
            invoke!(
                self.cupti,
                cuptiActivityConfigureUnifiedMemoryCounter(
                    configs.as_mut_ptr(),
                    configs.len() as u32
                )
            )
        }?;
        self.record_activity(UNIFIED_MEMORY, true)
    }

    /// The name of a traced call, without the version that CUPTI appends.
    pub fn api_name(&self, runtime: bool, id: u32) -> String {
        let domain = if runtime { RUNTIME_DOMAIN } else { DRIVER_DOMAIN };
        let name = self.call_name(domain, id).unwrap_or_else(|| format!("call {id}"));
        match name.rsplit_once("_v") {
            Some((plain, version)) if version.bytes().all(|byte| byte.is_ascii_digit()) => {
                plain.into()
            }
            _ => name,
        }
    }
}

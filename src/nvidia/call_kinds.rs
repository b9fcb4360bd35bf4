//! What each driver call means for replay, by its name.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Touches no memory that a kernel can see.
    Harmless,
    Launch,
    GraphLaunch,
    /// A memset or copy that may be recordable.
    Transfer,
    /// Waits for the GPU.
    Wait,
    /// Copies to the host.
    Download,
    /// Takes device memory.
    Allocate,
    /// Asks how much device memory is free.
    Measure,
    /// Changes no existing memory, but has an `Effect`.
    Tracked,
    SetAttribute,
    ProfilerStart,
    ProfilerStop,
    /// Anything else. It closes a window, and may have an `Effect`.
    Closing,
    /// Newer than gpucount, so it may do anything: it closes a window, and may have begun a
    /// capture.
    Unknown,
}

/// Calls that start like this are harmless, unless `classify` names them.
const HARMLESS: &str = "Init Driver DeviceGet DeviceCan DeviceCompute DeviceTotalMem DevicePrimaryCtxGet \
     DevicePrimaryCtxRetain CtxGet CtxPush CtxPop CtxSetCurrent CtxRecordEvent CtxWaitEvent Get \
     Event StreamCreate StreamDestroy StreamQuery StreamGet StreamIsCapturing StreamWaitEvent \
     StreamUpdateCapture ThreadExchange FuncGet FuncIsLoaded FuncLoad KernelGet ModuleGet \
     ModuleEnumerate LibraryGet LibraryLoad LibraryEnumerate Link Occupancy PointerGet MemGet \
     MemHostGet MemAddressReserve MemPoolGet MemPoolCreate MemPoolSetAttribute MemRetain \
     MemRangeGet TensorMap TexObjectCreate TexObjectGet SurfObjectCreate SurfObjectGet ArrayGet \
     Array3DGet MipmappedArrayGet UserObject Logs Graph";

/// Calls that start like this only answer a question, even if they are newer than gpucount.
const QUERIES: &str = "DeviceGet CtxGet StreamGet FuncGet KernelGet PointerGet Occupancy GraphGet \
                       GraphNodeGet GraphExecGet";

/// CUPTI numbers calls in the order in which the driver gained them. This many came with CUDA 13.0.
const KNOWN_IDS: u32 = 807;

/// Calls that queue something which only the host, or another process, lets end.
pub fn can_hold_a_stream(name: &str) -> bool {
    ["StreamWaitValue", "StreamBatchMemOp", "LaunchHostFunc", "StreamAddCallback", "WaitExternal"]
        .iter()
        .any(|prefix| name.starts_with(prefix))
}

/// `cudaMalloc`, `cudaFree` and their kin.
pub fn allocates(name: &str) -> bool {
    let mut verbs =
        "Alloc Free HostAlloc HostRegister HostUnregister Create Release Map Unmap SetAccess \
                     Address PoolTrimTo"
            .split(' ');
    name.strip_prefix("Mem").is_some_and(|rest| verbs.any(|verb| rest.starts_with(verb)))
}

pub fn starts_a_context(name: &str) -> bool {
    name == "DevicePrimaryCtxRetain" || name.starts_with("CtxCreate")
}

pub fn begins_a_capture(name: &str) -> bool {
    name.starts_with("StreamBegin") && name.to_lowercase().contains("capture")
}

/// `name` has lost its `cu` and any `_ptsz` or `_ptds`.
pub fn classify(id: u32, name: &str) -> Kind {
    let starts =
        |prefixes: &str| prefixes.split_whitespace().any(|prefix| name.starts_with(prefix));
    match name {
        _ if id >= KNOWN_IDS && starts(QUERIES) => Kind::Harmless,
        _ if id >= KNOWN_IDS => Kind::Unknown,
        "LaunchKernel" | "LaunchKernelEx" | "LaunchCooperativeKernel" => Kind::Launch,
        "GraphLaunch" => Kind::GraphLaunch,
        "Memcpy" | "MemcpyAsync" | "MemcpyDtoD_v2" | "MemcpyDtoDAsync_v2" | "MemcpyHtoD_v2"
        | "MemcpyHtoDAsync_v2" => Kind::Transfer,
        "MemcpyDtoH_v2" | "MemcpyDtoHAsync_v2" => Kind::Download,
        "MemAlloc_v2"
        | "MemAllocPitch_v2"
        | "MemAllocAsync"
        | "MemAllocFromPoolAsync"
        | "MemCreate"
        | "Array3DCreate_v2"
        | "ArrayCreate_v2" => Kind::Allocate,
        "MemGetInfo_v2" => Kind::Measure,
        "MemHostAlloc"
        | "MemAllocHost_v2"
        | "MemHostRegister_v2"
        | "MemMap"
        | "ModuleGetGlobal_v2"
        | "LibraryGetGlobal"
        | "GraphNodeSetEnabled" => Kind::Tracked,
        "FuncSetAttribute"
        | "KernelSetAttribute"
        | "FuncSetCacheConfig"
        | "KernelSetCacheConfig" => Kind::SetAttribute,
        "ProfilerStart" => Kind::ProfilerStart,
        "ProfilerStop" => Kind::ProfilerStop,
        "LibraryGetManaged" | "MemGetHandleForAddressRange" => Kind::Closing,
        "GraphExecGetFlags" => Kind::Harmless,
        _ if starts("Memset") && (name.ends_with("_v2") || name.ends_with("Async")) => {
            Kind::Transfer
        }
        _ if starts("CtxSynchronize StreamSynchronize EventSynchronize") => Kind::Wait,
        _ if starts("ModuleLoad GraphInstantiate GraphExec") => Kind::Tracked,
        _ if starts("Graphics") => Kind::Closing,
        _ if starts(HARMLESS) => Kind::Harmless,
        _ => Kind::Closing,
    }
}

pub fn ends_a_context(name: &str) -> bool {
    name.starts_with("CtxDestroy")
        || name.starts_with("DevicePrimaryCtxRel")
        || name.starts_with("DevicePrimaryCtxRes")
}

/// A green context has a handle of its own, but its memory and modules outlive it.
pub fn frees_a_context_handle(name: &str) -> bool {
    ends_a_context(name) || name == "GreenCtxDestroy"
}

pub fn ends_a_capture(name: &str) -> bool {
    name == "StreamEndCapture"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_is_not_known_to_be_harmless_closes_a_window() {
        for name in
            ["SomethingNew", "MemFree_v2", "LaunchHostFunc", "GraphicsMapResources", "MemsetD8"]
        {
            assert_eq!(classify(1, name), Kind::Closing, "{name}");
        }
        assert_eq!(classify(1, "EventRecord"), Kind::Harmless);
        assert_eq!(classify(KNOWN_IDS, "EventRecordAnew"), Kind::Unknown);
        assert_eq!(classify(KNOWN_IDS, "FuncGetParamCount"), Kind::Harmless);
        assert_eq!(classify(1, "EventSynchronize"), Kind::Wait);
        assert_eq!(classify(1, "GraphExecUpdate_v2"), Kind::Tracked);
    }
}

//! A small CUDA program that needs only the driver, and whose counts are known by arithmetic.

use crate::supervisor::causes;
use anyhow::{Context, Result, ensure};
use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};

const ELEMENTS: u32 = 1 << 22;
const BLOCK: u32 = 256;
const STEPS: i32 = 1024;
pub const ROUNDS: usize = 2;

pub const LOADED_SECTORS: &str = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum";
pub const MULTIPLY_ADDS: &str = "sm__sass_thread_inst_executed_op_ffma_pred_on.sum";

/// Each kernel, metric and the value for one launch. A sector holds eight floats.
pub const KNOWN: [(&str, &str, u64); 4] = [
    ("axpy", LOADED_SECTORS, 2 * ELEMENTS as u64 / 8),
    ("axpy", MULTIPLY_ADDS, ELEMENTS as u64),
    ("iterate", LOADED_SECTORS, ELEMENTS as u64 / 8),
    ("iterate", MULTIPLY_ADDS, ELEMENTS as u64 * STEPS as u64),
];

/// Starts the driver, and returns its CUDA version and the number of GPUs.
pub fn start_driver() -> Result<(i32, u32)> {
    causes::require_driver()?;
    crate::nvidia::driver::start().context(
        "the NVIDIA driver found no GPU that it can use; check `nvidia-smi` and \
         CUDA_VISIBLE_DEVICES",
    )
}

pub fn run() -> Result<()> {
    // cudarc panics where there is no driver.
    start_driver()?;
    let context = CudaContext::new(0)?;
    let (stream, module) = (
        context.default_stream(),
        context.load_module(cudarc::nvrtc::Ptx::from_src(include_str!("kernels.ptx")))?,
    );
    let (axpy, iterate) = (module.load_function("axpy")?, module.load_function("iterate")?);
    let ones = vec![1.0_f32; ELEMENTS as usize];
    let (x, mut y, mut z) =
        (stream.clone_htod(&ones)?, stream.clone_htod(&ones)?, stream.clone_htod(&ones)?);
    let shape = LaunchConfig {
        grid_dim: (ELEMENTS / BLOCK, 1, 1),
        block_dim: (BLOCK, 1, 1),
        shared_mem_bytes: 0,
    };
    for _ in 0..ROUNDS {
        #[allow(unsafe_code)]
        // SAFETY: the arguments are those of kernels.cu, and each array has an element for every
        // thread.
        unsafe {
            stream.launch_builder(&axpy).arg(&3.0_f32).arg(&x).arg(&mut y).launch(shape)?;
            stream.launch_builder(&iterate).arg(&mut z).arg(&STEPS).launch(shape)?;
        }
    }
    let (y, z) = (stream.clone_dtoh(&y)?, stream.clone_dtoh(&z)?);
    ensure!(
        y.iter().all(|&it| it == 1.0 + 3.0 * ROUNDS as f32) && z.iter().all(|&it| it == 2.0),
        "the demo's result is WRONG"
    );
    eprintln!("demo: result ok");
    Ok(())
}

//! Builds this package a second time, without the `cli` feature, as the shared library that the
//! binary embeds and injects.

use std::{env, fs, path::PathBuf, process::Command};

fn main() {
    for path in [
        "src/agent",
        "src/journal",
        "src/nvidia",
        "src/lib.rs",
        "src/ffi",
        "src/names",
        "src/config.rs",
        "src/selection.rs",
        "src/socket.rs",
        "src/steps.rs",
        "src/text.rs",
        "Cargo.lock",
    ] {
        println!("cargo::rerun-if-changed={path}");
    }
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    if env::var_os("CARGO_FEATURE_CLI").is_none() {
        return;
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let mut compiler = cc::Build::new().opt_level(2).debug(false).get_compiler().to_command();
    compiler
        .args(["-shared", "-fno-builtin", "src/ffi/osrt.c", "-ldl", "-o"])
        .arg(out.join("osrt.so"));
    assert!(compiler.status().is_ok_and(|status| status.success()), "osrt.c did not build");
    let embedded = out.join("agent.so");
    if env::var_os("CLIPPY_ARGS").is_some() {
        // Clippy produces no binary, so nothing can ever load this.
        fs::write(embedded, []).expect("OUT_DIR is writable");
        return;
    }
    let target = env::var("TARGET").expect("cargo sets TARGET");
    let folder = out.join("agent");
    let is_debug = env::var("PROFILE").as_deref() == Ok("debug");
    let status = Command::new(env::var_os("CARGO").expect("cargo sets CARGO"))
        .args(["rustc", "--lib", "--crate-type=cdylib", "--release"])
        .args(["--no-default-features", "--locked", "--target", &target])
        .env("CARGO_TARGET_DIR", &folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        // The agent catches its panics, so that they never end the profiled program.
        .env("CARGO_PROFILE_RELEASE_PANIC", "unwind")
        // Its own crate may then be rebuilt in parts, as in any debug build.
        .env("CARGO_PROFILE_RELEASE_INCREMENTAL", is_debug.to_string())
        // Its code has left the processor's caches by each next launch, so compact code is faster.
        .env("CARGO_PROFILE_RELEASE_LTO", (!is_debug).to_string())
        .env_remove("CARGO_FEATURE_CLI")
        .status()
        .expect("cargo can be started");
    assert!(status.success(), "the agent did not build");
    fs::copy(folder.join(target).join("release/libgpucount.so"), embedded)
        .expect("the agent was built");
}

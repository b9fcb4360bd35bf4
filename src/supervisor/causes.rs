//! One message for each reason why a run gave nothing.

use crate::failure::nearest;
use crate::journal::Problem;
use crate::names;
use crate::nvidia::driver;
use crate::nvperf::locate;
use crate::selection::{MOST_RANGE_NAMES, RangePattern, Selection};

const TIMING_WORKS: &str = "--timing-only needs no counters, and works here";

pub fn require_driver() -> anyhow::Result<()> {
    driver::library().map(drop).map_err(|error| {
        anyhow::anyhow!(
            "no NVIDIA driver was found ({error}). Install the driver; in a container, start it \
             with `--gpus all`. `gpucount plan` and `gpucount report` work without one"
        )
    })
}

pub fn problem(problem: Problem, detail: &str) -> String {
    match problem {
        Problem::NoCupti if detail.is_empty() => locate::missing().to_string(),
        Problem::NoCupti => format!("CUPTI could not be loaded: {detail}. {}", locate::ADVICE),
        Problem::Internal => format!(
            "gpucount's agent failed and let the program go on without it: {detail}. Please \
             report this"
        ),
        Problem::Cupti(35) => format!(
            "ERR_NVGPUCTRPERM: this user may not read the GPU's counters. Run as root, or have \
             the driver loaded with NVreg_RestrictProfilingToAdminUsers=0. In a container the fix \
             is on the host, which must set that or grant CAP_SYS_ADMIN. {TIMING_WORKS}"
        ),
        Problem::Cupti(26) => format!(
            "the GPU's counters are busy: another profiler, or monitoring such as DCGM, holds \
             them. Stop it, or run `dcgmi profile --pause`. {TIMING_WORKS}"
        ),
        Problem::Cupti(39) => "something else in the program subscribed to CUPTI first, and CUPTI \
                               takes only one subscriber. Turn off the framework's own profiler \
                               (such as torch.profiler) or the other tool"
            .into(),
        Problem::Cupti(33 | 40) => "the hypervisor does not let this virtual GPU be profiled: its \
                                    administrator must enable profiling for it"
            .into(),
        Problem::Cupti(41) => "the GPU is in confidential-computing mode, which forbids profiling \
                               unless it is set to devtools"
            .into(),
        Problem::Cupti(code @ 42..=45) => {
            let what = [
                "a mining GPU",
                "this MIG configuration",
                "an SLI configuration",
                "this WSL configuration",
            ][code as usize - 42];
            format!("CUPTI does not support {what} ({detail})")
        }
        Problem::Cupti(27 | 46) => format!(
            "this GPU is not supported: {detail}. A newer CUPTI (--cupti-dir) may support it"
        ),
        Problem::Cupti(14 | 15) => format!(
            "CUPTI did not start ({detail}), which usually means that it is newer than the \
             driver: name an older one with --cupti-dir"
        ),
        Problem::Unrestored => format!(
            "FAILURE: the program's memory could not be put back after a replay ({detail}), so \
             its results may be wrong. Do not use them; --replay-mode application needs no restore"
        ),
        Problem::Cupti(_) | Problem::Unusable => {
            format!("CUPTI failed: {detail}. `gpucount doctor` checks the set-up")
        }
    }
}

pub const SERIALISED: &str = "the program failed after its measured launches had run one at a \
                              time. If its kernels must run together, put an NVTX range around \
                              them and use --replay-mode range --nvtx-include NAME/";

pub const IDLE: &str = "the program launched no kernel during the capture: try again while it works, or with a longer --duration";
pub const ENDED_EARLY: &str = "nothing was captured, because no process of the program used CUDA by then: choose a shorter --delay";
pub const NO_CUDA_YET: &str = "nothing was profiled: the program ended before any of its processes \
                               had used CUDA. To profile those that it left in the background, \
                               have it wait for them, as `wait` does in a shell script";

pub const NO_RANGE: &str = "nothing was profiled: no GPU work was launched within a range. Name \
                            an NVTX range with --nvtx-include NAME/, or call cudaProfilerStart \
                            and cudaProfilerStop";

/// A line for each NVTX filter that none of the ranges seen could match.
pub fn unmatched_ranges(selection: &Selection, seen: &[String]) -> impl Iterator<Item = String> {
    // With no names at all, the program may have ended before its agent could list them.
    let is_known = (1..MOST_RANGE_NAMES).contains(&seen.len())
        || seen.is_empty() && selection.nvtx_include.is_empty();
    let is_unmatched = move |text: &&String| {
        is_known && RangePattern::new(text).is_ok_and(|it| !it.may_match(seen))
    };
    let filters = selection.nvtx_include.iter().chain(&selection.nvtx_exclude);
    filters.filter(is_unmatched).map(|text| format!("the NVTX filter `{text}` matched no range"))
}

pub fn own_cupti(folder: &std::path::Path) -> String {
    format!(
        "the program has loaded CUPTI itself, from {}. A process can have only one subscriber, \
         and that is gpucount, so the program's own CUPTI calls are refused (error 39). If that \
         ended it, turn its own profiling off",
        folder.display()
    )
}

pub fn no_cuda(children: bool) -> String {
    let scope = if children {
        "the program never used CUDA, or cleared its environment first"
    } else {
        "the program's first process never used CUDA; --target-processes all follows its children"
    };
    format!("nothing was profiled: {scope}")
}

/// `kernels` are the mangled names that were launched, and `ranges` the NVTX ranges that were
/// opened.
pub fn no_match(selection: &Selection, kernels: &[String], ranges: &[String]) -> String {
    if kernels.is_empty() {
        let when = if selection.wait_for_start {
            " after cudaProfilerStart, which --profile-from-start off waits for"
        } else {
            ""
        };
        return format!("nothing was profiled: the program used CUDA but launched no kernel{when}");
    }
    let mut seen: Vec<String> = kernels.iter().map(|mangled| selection.base.of(mangled)).collect();
    seen.sort();
    seen.dedup();
    let list = |wanted: &str, names: &[String]| {
        let near =
            nearest(wanted.trim_start_matches("regex:"), names.iter().map(String::as_str), 0.0, 8);
        near.iter().map(|name| crate::text::clip(name, 200)).collect::<Vec<_>>().join(", ")
    };
    if let Some(name) = &selection.name
        && names::Pattern::new(name).is_ok_and(|pattern| !seen.iter().any(|it| pattern.matches(it)))
    {
        return format!(
            "nothing was profiled: no kernel matches `{name}`. The nearest names seen are: {}",
            list(name, &seen)
        );
    }
    let mut filters: Vec<String> = Vec::new();
    for (given, text) in [
        (selection.wait_for_start, "--profile-from-start off, which waits for cudaProfilerStart"),
        (selection.skip > 0, "-s"),
        (selection.skip_before_match > 0, "--launch-skip-before-match"),
        (selection.count == Some(0), "-c 0"),
        (selection.kernel_id.is_some(), "--kernel-id"),
        (!selection.devices.is_empty(), "--devices"),
    ] {
        filters.extend(given.then(|| text.into()));
    }
    if let Some(range) = selection.nvtx_include.iter().chain(&selection.nvtx_exclude).next() {
        let opened = if ranges.is_empty() { "none".into() } else { list(range, ranges) };
        filters.push(format!(
            "the NVTX filters (NAME/ is a push/pop range and NAME a start/end range; seen: \
             {opened})"
        ));
    }
    let cause = if filters.is_empty() {
        "the program's own call of cudaProfilerStop".into()
    } else {
        filters.join(", and ")
    };
    format!("nothing was profiled: no launch got past {cause}. Kernels seen: {}", list("", &seen))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cause_has_its_own_message_and_fix() {
        for (code, words) in [
            (35, "ERR_NVGPUCTRPERM"),
            (35, "on the host"),
            (35, "--timing-only"),
            (26, "busy"),
            (39, "subscribed to CUPTI first"),
            (40, "hypervisor"),
            (41, "confidential"),
            (43, "MIG"),
            (27, "not supported"),
        ] {
            assert!(problem(Problem::Cupti(code), "detail").contains(words), "{code}");
        }
    }

    #[test]
    fn an_empty_result_tells_no_launch_from_no_match_from_filtered_out() {
        let kernels = ["_Z3fooPf".to_owned(), "_Z8spin_fmaPf".to_owned()];
        let named =
            |name: &str| Selection { name: Some(name.into()), skip: 9, ..Selection::default() };
        assert!(no_match(&named("foo"), &[], &[]).contains("launched no kernel"));
        assert!(no_match(&named("spinfma"), &kernels, &[]).ends_with("are: spin_fma, foo"));
        assert!(no_match(&named("foo"), &kernels, &[]).contains("past -s"));
        let ranged = Selection { nvtx_include: vec!["step".into()], ..Selection::default() };
        assert!(no_match(&ranged, &kernels, &["step/".into()]).contains("seen: step/"));
    }
}

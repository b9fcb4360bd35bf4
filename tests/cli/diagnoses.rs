//! Diagnoses on a recorded PyTorch model. Where its kernels or operators are renamed to those of a
//! slow program, that checks what a diagnosis selects, and says nothing about its gain.

use crate::support::*;
use serde_json::Value;

fn ids(report: &Value) -> Vec<&str> {
    list(&report["findings"]).iter().map(|finding| finding["id"].as_str().unwrap()).collect()
}

/// `steps-allocator` as if it had been cured: its launches follow each other with no gap.
const NO_GAPS: &str = "
    CREATE TEMP TABLE work AS SELECT *, 1000000000000000000 + sum(duration + 500) OVER (ORDER BY start) - duration AS packed FROM (
      SELECT start, duration FROM launch_rows UNION ALL SELECT start, duration FROM copy_rows);
    CREATE INDEX temp.starts ON work (start);
    UPDATE launch_rows AS r SET start = (SELECT packed FROM work WHERE start = r.start);
    UPDATE copy_rows AS r SET start = (SELECT packed FROM work WHERE start = r.start);";

fn changed(scratch: &Scratch, name: &str, change: &str) -> Value {
    scratch.remake("steps-allocator", name, &format!("{NO_GAPS} {change}"));
    scratch.report(name)
}

#[test]
fn a_program_with_nothing_to_fix_is_told_so_and_diff_sets_the_gain_beside_the_prediction() {
    let scratch = Scratch::new();
    assert_eq!(ids(&changed(&scratch, "cured", "")), [""; 0]);
    let screen = scratch.gpucount("report cured").expect(0);
    screen.says("No finding: none of the 13 diagnoses").says("counters had too few");
    let diff = scratch.gpucount("diff steps-allocator cured").expect(0);
    diff.says("Gone: Idle while the host allocates and frees memory. Predicted: 1.67 times faster. Measured: 2.2");
    scratch
        .gpucount("diff cured steps-allocator")
        .expect(0)
        .says("2.2 times slower")
        .says("New: Idle while");
}

#[test]
fn kernels_that_a_library_falls_back_on_name_their_cause() {
    let scratch = Scratch::new();
    for (kernel, id) in [
        (
            "sm80_xmma_gemm_f32f32_f32f32_f32_tn_n_tilesize128x128x8_stage3_warpsize2x2x1_ffma_aligna4",
            Some("tensor_cores_unused"),
        ),
        (
            "_ZN7cutlass7Kernel2I43cutlass_80_simt_sgemm_256x128_8x4_nt_align1EEvNT_6ParamsE",
            Some("tensor_cores_unused"),
        ),
        (
            "_ZN7cutlass7Kernel2I57cutlass_75_tensorop_bf16_s1688gemm_bf16_256x128_tn_align1EEvNT_6ParamsE",
            Some("unaligned_sizes"),
        ),
        ("_ZN5cudnn19engines_precompiled16nchwToNhwcKernelIfEEvv", Some("memory_layout")),
        ("sm90_xmma_gemm_f32f32_tf32f32_f32_tn_n_tilesize128x256x32", None),
        ("cutlass_80_tensorop_s1688gemm_128x256_16x3_tn_align4", None),
        ("cutlass_80_tensorop_i16832gemm_s8_128x64_128x3_tn_align16", None),
    ] {
        let rename =
            format!("UPDATE kernels SET mangled = '{kernel}' WHERE mangled LIKE '%coopA_bias_TNT'");
        let report = changed(&scratch, kernel, &rename);
        assert_eq!(ids(&report), Vec::from_iter(id), "{kernel}");
        for finding in list(&report["findings"]) {
            assert!(
                finding["line"] == 36
                    && finding["changes_results"] == (id == Some("tensor_cores_unused"))
            );
            // The recording has no counters, which one of these gains needs.
            assert_eq!(finding["gain"].is_null(), id == Some("unaligned_sizes"));
        }
    }
}

#[test]
fn operators_name_their_cause_only_beside_those_that_go_with_it() {
    let scratch = Scratch::new();
    let fused = "aten::scaled_dot_product_attention";
    for (number, (renamed, id)) in [
        (
            vec![(fused, "aten::matmul"), ("aten::unbind", "aten::softmax")],
            Some("unfused_attention"),
        ),
        (vec![(fused, "aten::matmul")], None),
        (vec![(fused, "aten::softmax")], None),
        (
            vec![(
                "aten::_scaled_dot_product_cudnn_attention",
                "aten::_scaled_dot_product_attention_math",
            )],
            Some("unfused_attention"),
        ),
        (
            vec![(fused, "aten::_foreach_addcdiv_"), ("aten::unbind", "aten::_foreach_lerp_")],
            Some("unfused_optimizer"),
        ),
        (vec![(fused, "aten::_foreach_add_")], None),
    ]
    .into_iter()
    .enumerate()
    {
        let rename = |(old, new): &(&str, &str)| {
            format!("UPDATE labels SET text = '{new}' WHERE text = '{old}';")
        };
        let report = changed(
            &scratch,
            &format!("case-{number}"),
            &String::from_iter(renamed.iter().map(rename)),
        );
        assert_eq!(ids(&report), Vec::from_iter(id), "{renamed:?}");
    }
}

const OWN: &str = "id: wide_products
title: '{name} is costly'
work:
  - {operator: linear$, kernel: ^nvjet}
each_operator: true
when: tensor_busy > 50
remains: 1 / 4
evidence: It takes {gpu_share} of the GPU time.
advice: Narrow the layers.
";

#[test]
fn a_diagnosis_of_ones_own_applies_to_an_old_report_however_it_was_saved() {
    let scratch = Scratch::new();
    scratch.write("own.yaml", OWN);
    scratch.write(
        "windows.yaml",
        format!("\u{feff}{}", OWN.replace('\n', "\r\n\r\n").replace("remains", "Remains")),
    );
    let report = scratch.report("overview --diagnosis own.yaml");
    assert_eq!(report["findings"], scratch.report("overview --diagnosis windows.yaml")["findings"]);
    assert_eq!(ids(&report), ["launch_bound", "wide_products", "host_computes"]);
    assert_eq!(report["findings"][1]["title"], "aten::linear is costly");
    let saved = |gain: &Value| 1.0 - 1.0 / gain.as_f64().unwrap();
    let each = list(&report["findings"]).iter().map(|finding| saved(&finding["gain"]));
    assert_near(saved(&report["combined_gain"]), each.sum(), 0.001);
}

#[test]
fn a_mistake_in_a_diagnosis_is_named_before_the_program_runs() {
    let scratch = Scratch::new();
    for (old, new, words) in [
        (
            "tensor_busy",
            "tensor_bussy",
            "own.yaml:6: `tensor_bussy` is no figure of a diagnosis; did you mean tensor_busy",
        ),
        ("{gpu_share}", "{speed}", "own.yaml:8: `speed` is none of share"),
        ("^nvjet", "(nvjet", "own.yaml:4: this is not a regular expression"),
        ("Narrow the layers.", "", "`advice` is empty"),
        ("remains", "remain", "own.yaml:7: unknown key `remain`"),
    ] {
        scratch.write("own.yaml", OWN.replace(old, new));
        scratch.gpucount("overview --diagnosis own.yaml touch ran").expect(2).says(words);
    }
    assert!(!scratch.path("ran").exists());
}

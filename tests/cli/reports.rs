//! Reports that were recorded on an H100.

use crate::support::*;

#[test]
fn a_report_of_format_1_opens_whole_with_no_cupti() {
    let scratch = Scratch::new();
    let report = scratch.report("h100 --cupti-dir /none");
    assert!(
        launches(&report).len() == 12 && statuses(&report).iter().all(|status| *status == "ok")
    );
    assert_eq!(
        [number(&launches(&report)[0], SECTORS), number(&launches(&report)[0], "flop_fp32")],
        [1_048_576.0, 12_582_912.0]
    );
    scratch.gpucount("report h100 --page source").expect(0).says("y[i] += 2.0f * x[i] + 1.0f;");
    scratch
        .gpucount("report timing")
        .expect(0)
        .says("3.15 MB 3 host to device")
        .says("sat idle")
        .says("-k add");
}

#[test]
fn an_overview_and_a_sampled_run_of_format_2_open_whole_with_no_cupti() {
    let scratch = Scratch::new();
    let overview = scratch.report("overview --cupti-dir /none");
    assert_eq!(entry(&overview["operators"], "aten::addmm")["count"], 120);
    assert_eq!(entry(&overview["modules"], "0.up")["count"], 120);
    assert_eq!(entry(&overview["lines"], "model.py:11 forward")["line"], 11);
    assert_eq!(entry(&overview["ranges"], "step")["count"], 920);
    let first = &overview["kernels"][0];
    assert!(first["mode"] == "kernel" && first["metrics"]["limiting_unit"]["value"] == "SM");
    assert_near(number(first, THROUGHPUTS[0]), 72.0, 1.0);
    assert_near(number(first, "dram_busy"), 30.0, 2.0);
    let sampled = scratch.report("sampled --cupti-dir /none");
    assert_eq!(launches(&sampled).len(), 30);
    assert_near(
        number(named(&sampled["kernels"], "spin_fma"), "sm__inst_executed_realtime.sum"),
        10_416_384.0,
        2.0,
    );
    for name in ["overview", "sampled"] {
        for format in ["text", "csv", "html", "perfetto"] {
            let shown = scratch.gpucount(&format!("report {name} --format {format}")).expect(0);
            assert!(shown.out.contains(if name == "sampled" { "spin_fma" } else { "nvjet" }));
        }
    }
}

#[test]
fn the_sample_of_format_3_is_the_overview_of_format_2_and_has_one_view_of_all_spans() {
    let scratch = Scratch::new();
    assert_eq!(scratch.report("format-3 --cupti-dir /none"), scratch.report("overview"));
    let flags = rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY;
    let report =
        rusqlite::Connection::open_with_flags(scratch.path("format-3.gpucount"), flags).unwrap();
    let sql = "SELECT sum(kind IN ('kernel', 'copy')), sum(kind = 'range') FROM spans";
    assert_eq!(report.query_row(sql, (), |row| <(u32, u32)>::try_from(row)).unwrap(), (920, 20));
}

#[test]
fn a_sample_of_format_3_opens_with_its_quiet_steps_shapes_and_counters() {
    let report = Scratch::new().report("format-3-steps --cupti-dir /none");
    let phase = &report["phases"][0];
    assert!(phase["steps"] == 410 && phase["quiet_steps"] == 350, "{phase}");
    assert_near(phase["step_time"].as_f64().unwrap(), 1.459e6, 0.1);
    assert_near(number(&report["kernels"][0], "dram_busy"), 91.0, 1.0);
    assert_eq!(
        entry(&report["operators"], "aten::copy_")["shapes"][0]["inputs"][0],
        serde_json::json!([8192, 8192])
    );
}

#[test]
fn csv_has_the_layouts_that_scripts_parse() {
    let scratch = Scratch::new();
    let raw = scratch
        .gpucount("--import h100.ncu-rep --csv --page raw --thousands-separators")
        .expect(0)
        .out;
    let lines: Vec<_> = raw.lines().collect();
    assert!(lines[0].starts_with(r#""ID","Process ID","Process Name","Host Name","Kernel Name","Context","Stream","Block Size","Grid Size","Device","CC","gpu__time"#));
    assert!(
        lines.len() == 14
            && lines[1].contains(r#""","ns","#)
            && lines[2].contains(r#""(256, 1, 1)","(16384, 1, 1)","0","9.0""#)
            && lines[2].contains("\"1,048,576\"")
    );
    scratch
        .gpucount("report passes-1-7 --csv")
        .expect(0)
        .says(r#""Metric Value""#)
        .says(r#""%","n/a""#);
}

#[test]
fn partial_reports_say_how_to_finish_and_merge_into_a_whole_one() {
    let scratch = Scratch::new();
    scratch
        .gpucount("report passes-1-7")
        .expect(0)
        .says("pass 8 not run")
        .says("gpucount --resume passes-1-7.gpucount -- ./loop 1 16 0");
    scratch
        .shell("RANK=3 $G merge -o 'all-%q{RANK}' pass-8.gpucount passes-1-7.gpucount")
        .expect(0);
    assert!(launches(&scratch.report("all-3")).iter().all(is_whole));
    scratch.gpucount("merge -o all-3 pass-8.gpucount").expect(2).says("add -f");
    scratch
        .gpucount("merge -o half pass-8.gpucount pass-8.gpucount")
        .expect(3)
        .says("still missing: 1-7");
    scratch.gpucount("merge -o other pass-8.gpucount h100.gpucount").expect(2).says("another plan");
}

#[test]
fn a_write_that_fails_keeps_what_was_there() {
    let scratch = Scratch::new();
    scratch.write("all.gpucount", "precious");
    scratch
        .shell(
            "trap '' XFSZ; ulimit -f 200; $G merge -f -o all pass-8.gpucount passes-1-7.gpucount",
        )
        .expect(1);
    assert_eq!(scratch.read("all.gpucount"), "precious");
    scratch.gpucount("report h100 --log-file /dev/full").expect(1).says("No space left");
    scratch.gpucount("report all").expect(2).says("all.gpucount is not a gpucount report");
}

#[test]
fn the_gate_fails_on_a_rise_and_on_a_missing_value() {
    let scratch = Scratch::new();
    scratch.gpucount("diff h100 h100 --fail-above duration=0").expect(0).says("+0.0%");
    std::fs::write(
        scratch.path("more.gpucount"),
        std::fs::read(scratch.path("h100.gpucount")).unwrap(),
    )
    .unwrap();
    rusqlite::Connection::open(scratch.path("more.gpucount"))
        .unwrap()
        .execute("UPDATE value_rows SET value = value * 1.2", ())
        .unwrap();
    scratch.gpucount("diff h100 more --fail-above duration=5").expect(5).says("FAILED foo");
    scratch
        .gpucount("diff h100 passes-1-7 --fail-above compute_throughput=50 --format json")
        .expect(5)
        .says("pass 8 not run");
    scratch
        .gpucount("diff h100 h100 --fail-above durration=5")
        .expect(2)
        .says("neither report has");
}

#[test]
fn the_manuals_queries_run() {
    let manual = std::fs::read_to_string(repository().join("docs/formats.md")).unwrap();
    let queries = manual.split("```sql").skip(1).map(|block| block.split("```").next().unwrap());
    let rows = |query: &str| {
        ["timing", "h100"].map(|name| {
            let report = rusqlite::Connection::open_with_flags(
                repository().join(format!("tests/recordings/{name}.gpucount")),
                rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY,
            )
            .unwrap();
            report.prepare(query).unwrap().query_map((), |_| Ok(())).unwrap().count()
        })
    };
    assert_eq!(queries.map(rows).collect::<Vec<_>>(), [[1, 0], [4, 0], [0, 3], [0, 0]]);
}

#[test]
fn an_old_report_is_read_without_being_written() {
    let (scratch, before) =
        (Scratch::new(), std::fs::read(repository().join("tests/recordings/h100.gpucount")));
    scratch.shell("mkdir fixed; cp -L h100.gpucount fixed; chmod a-w fixed/* fixed").expect(0);
    assert_eq!(launches(&scratch.report("fixed/h100")).len(), 12);
    assert_eq!(std::fs::read(scratch.path("fixed/h100.gpucount")).unwrap(), before.unwrap());
    assert_eq!(scratch.shell("ls fixed; chmod u+w fixed").out, "h100.gpucount\n");
}

#[test]
fn no_output_replaces_an_input_or_another_report() {
    let scratch = Scratch::new();
    scratch
        .shell(
            "for name in a b c; do cp -L h100.gpucount $name.gpucount; done; ln -s b.gpucount link",
        )
        .expect(0);
    for command in [
        "diff a b --log-file b.gpucount",
        "diff a b -f --log-file link",
        "diff a b --log-file c.gpucount",
        "report b -f --log-file ./b.gpucount",
        "merge -f -o b a.gpucount b.gpucount",
    ] {
        scratch.gpucount(command).expect(2);
    }
    scratch.shell("cmp a.gpucount b.gpucount && cmp a.gpucount c.gpucount").expect(0);
    scratch.gpucount("diff a b -f --log-file c.gpucount").expect(0);
}

#[test]
fn a_pipe_a_file_size_limit_and_a_timing_report_get_their_own_answers() {
    let scratch = Scratch::new();
    scratch.shell("cat h100.gpucount | $G report /dev/stdin").expect(0).says("spin_fma");
    scratch.gpucount("merge -o all timing.gpucount").expect(2).says("timing run");
    scratch.shell("ulimit -f 200; $G merge -o all pass-8.gpucount passes-1-7.gpucount").expect(1);
    assert_eq!(scratch.shell("ls -A . tmp | grep -e ^all -e .tmp").out, "");
}

#[test]
fn import_honours_filters_sections_and_metrics() {
    let scratch = Scratch::new();
    let report = scratch
        .gpucount("--import h100 -k foo -s 1 -c 2 --metrics duration --format json")
        .expect(0)
        .json();
    assert_eq!(launches(&report).iter().map(|it| &it["id"]).collect::<Vec<_>>(), [3, 6]);
    assert_eq!(report["launches"][0]["metrics"].as_object().unwrap().len(), 1);
    let shown =
        scratch.gpucount("report h100 --section Occupancy").expect(0).says("Achieved occupancy");
    assert!(!shown.out.contains("Speed of light"));
    scratch.gpucount("report h100 -k absent").expect(4);
    scratch.gpucount("report h100 --group-by module").expect(2).says("gpucount overview");
}

#[test]
fn derived_values_are_in_the_sql_views() {
    let scratch = Scratch::new();
    scratch.gpucount("merge -o new h100.gpucount").expect(0);
    let sql = "SELECT value FROM metric_values WHERE launch = 0 AND metric = 'flop_fp32'";
    let report = rusqlite::Connection::open(scratch.path("new.gpucount")).unwrap();
    assert_eq!(report.query_row(sql, (), |row| row.get::<_, f64>(0)).unwrap(), 12_582_912.0);
}

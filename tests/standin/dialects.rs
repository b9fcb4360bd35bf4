//! Public scripts' command lines, in live runs.

use crate::*;

#[test]
fn public_command_lines_are_accepted() {
    let (mut scratch, mut refused) = (stand_in(), Vec::new());
    scratch.set("STANDIN_FAIL", "cuptiSubscribe=39");
    let table = std::fs::read_to_string(repository().join("tests/command-lines.tsv")).unwrap();
    for line in table.lines().skip(1) {
        let [source, tool, arguments] = line.splitn(3, '\t').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let program = if arguments.contains("REPORT") { "" } else { "true" };
        let ran = scratch.gpucount(&format!(
            "--dialect {tool} {} {program}",
            arguments.replace("REPORT", "h100")
        ));
        match ran.status {
            0 | 4 => {}
            _ => refused.push(format!("{source}: {}", ran.expect(2).err.lines().last().unwrap())),
        }
    }
    assert_eq!((table.lines().count(), refused.len()), (81, 2), "{refused:#?}");
    assert!(
        refused[0].contains("--lockstep-kernel-launch") && refused[1].contains("--graph-profiling")
    );
}

#[test]
fn a_link_or_the_variable_chooses_the_dialect_and_the_report_gets_its_name() {
    let scratch = stand_in();
    scratch
        .shell(&format!("ln -s $G ncu; ./ncu {TWO_PASSES} -o a ./app one"))
        .expect(0)
        .says("==PROF==");
    for _ in 0..2 {
        scratch
            .shell(&format!("GPUCOUNT_DIALECT=ncu $G {TWO_PASSES} -o b.%i.ncu-rep app one"))
            .expect(0);
    }
    assert_eq!(scratch.shell("echo *.ncu-rep").out, "a.ncu-rep b.1.ncu-rep b.2.ncu-rep\n");
    assert_eq!(whole(&scratch.report("a.ncu-rep")), [true]);
    scratch.write("real.ncu-rep", b"NVR\0\x02\0\0\0");
    scratch.shell("./ncu -i real").expect(2).says("real.ncu-rep is not a gpucount report");
    scratch.gpucount("--dialect nsys ./app one").expect(2).says("take ncu, nvprof or none");
}

#[test]
fn a_flag_works_or_says_that_it_does_not() {
    let scratch = stand_in();
    let ran = scratch
        .gpucount("--dialect ncu --metrics duration --app-replay-buffer=memory ./app one")
        .expect(0);
    assert_eq!(
        ran.err.lines().collect::<Vec<_>>(),
        ["gpucount: --app-replay-buffer memory has no effect: passes are kept on disk"]
    );
    scratch
        .gpucount("--dialect ncu --range-filter :1: ./app one")
        .expect(2)
        .says("use --nvtx-include");
    scratch.gpucount("--dialect nvprof -u minutes ./app one").expect(2).says("takes one of auto");
}

#[test]
fn the_csv_header_follows_the_last_prof_line_and_starts_a_line() {
    let scratch = stand_in();
    let program = "sh -c './app one; printf unfinished'";
    let out = scratch
        .gpucount(&format!("--dialect ncu --csv --metrics duration {program}"))
        .expect(0)
        .out;
    let lines: Vec<_> = out.lines().collect();
    assert!(
        lines[1] == "unfinished"
            && lines[3].starts_with("==PROF== Disconnected")
            && lines[4].starts_with("\"ID\"")
    );
    assert!(lines[5].trim_matches('"').rsplit('"').next().unwrap().parse::<u64>().is_ok(), "{out}");
    for (program, before) in [(program, "result ok\nunfinished\n"), ("./app one", "result ok\n")] {
        let out = scratch.gpucount(&format!("--csv --metrics duration {program}")).expect(0).out;
        assert!(out.starts_with(&format!("{before}\"ID\"")), "{out}");
    }
}

#[test]
fn nvprof_times_a_bare_run_and_tabulates_metrics_on_standard_error() {
    let scratch = stand_in();
    let ran = scratch.gpucount("--dialect nvprof ./app loop 3").expect(0);
    assert_eq!(ran.out, "result ok\n");
    ran.says("Profiling result:")
        .says("GPU activities:")
        .says("[CUDA memcpy DtoH]")
        .says("API calls:");
    let flags = "--concurrent-kernels off --print-gpu-trace -u ns --csv --log-file trace.csv";
    scratch.gpucount(&format!("--dialect nvprof {flags} ./app one")).expect(0);
    let trace = scratch.read("trace.csv");
    let lines: Vec<_> =
        trace.lines().skip_while(|it| !it.contains("Profiling result")).skip(1).collect();
    assert!(
        lines[0].starts_with(r#""Start","Duration","Grid X""#)
            && lines[1].starts_with(r#""ns","ns""#)
    );
    assert!(
        lines[2].contains(r#""2","1","1","32","1","1""#) && lines[2].ends_with(r#""foo""#),
        "{trace}"
    );
    let ran = scratch.gpucount(
        "--dialect nvprof --kernels fo -m gld_transactions -e inst_executed ./app loop 3",
    );
    ran.expect(0)
        .says(
            "Kernel: foo 3 gld_transactions Global load sectors of 32 bytes 1048576 1048576 \
             1048576",
        )
        .says("Event result");
}

#[test]
fn scripts_get_their_way_without_a_dialect_too() {
    let scratch = stand_in();
    scratch.gpucount("--set default --kill no true").expect(4);
    let filters = "--nvtx-include step/ --nvtx-include stop/ -k 'regex:^(?!foo)'";
    let (report, ran) = replayed(&scratch, &format!("{filters} app steps 1"), 0);
    assert_eq!(texts(&report, "kernel"), ["spin_fma", "count_threads"]);
    assert_eq!(ran.says("`stop/` matched no range").err.lines().count(), 1);
}

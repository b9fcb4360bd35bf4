//! What public scripts' parsers need of the `ncu` dialect, on a recording of `--set full`.

use crate::support::*;

#[track_caller]
fn ncu(arguments: &str) -> String {
    Scratch::new().gpucount(&format!("--dialect ncu {arguments}")).expect(0).out
}

fn rows(text: &str) -> Vec<Vec<String>> {
    let reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(text.as_bytes());
    reader.into_records().map(|row| row.unwrap().iter().map(String::from).collect()).collect()
}

#[test]
fn llm_c_gets_only_its_columns_in_alphabetical_order_and_scaled() {
    let mut metrics = [
        DURATION,
        "dram__bytes_read.sum",
        "dram__bytes_write.sum",
        "lts__t_sectors_srcunit_tex_op_read.sum",
        "lts__t_sectors_srcunit_tex_op_write.sum",
        "sm__pipe_tensor_op_hmma_cycles_active.avg.pct_of_peak_sustained_active",
        INSTRUCTIONS,
    ];
    let rows = rows(&ncu(&format!("-i faults --csv --page raw --metrics {}", metrics.join(","))));
    metrics.sort_unstable();
    assert_eq!(rows[0][11..], metrics);
    assert_eq!(rows[1][11..14], ["Mbyte", "Mbyte", "ms"]);
    assert!(rows[2..].iter().flat_map(|row| &row[11..]).all(|cell| cell.parse::<f64>().is_ok()));
    assert_near(rows[2][11].parse().unwrap(), 67.1, 5.0);
}

#[test]
fn xla_finds_its_metrics_on_the_raw_page_in_every_dialect() {
    let native = Scratch::new().gpucount("report faults --csv --page raw").expect(0).out;
    for rows in [ncu("-i faults --csv --print-units base --page raw"), native].map(|it| rows(&it)) {
        let column = |name: &str| rows[0].iter().position(|it| it == name).unwrap();
        assert_eq!(rows[1][column("dram__bytes_read.sum")], "byte");
        for name in [
            "sm__cycles_elapsed.max",
            "dram__bytes_read.sum",
            "dram__bytes_write.sum",
            "launch__registers_per_thread",
        ] {
            assert!(rows[2][column(name)].parse::<u64>().unwrap() > 0);
        }
    }
}

#[test]
fn madgraph_and_forge_read_the_version_text_rows_and_metric_names() {
    assert!(["-v", "--version"].map(ncu).iter().all(|it| it.starts_with("gpucount Version")));
    let text = ncu("-i faults -k banks --metrics \
                    launch__registers_per_thread,launch__waves_per_multiprocessor");
    let words = |name: &str| {
        Vec::from_iter(text.lines().find(|it| it.contains(name)).unwrap().split_whitespace())
    };
    assert!(
        matches!(words("launch__registers")[..], [_, "register", value] if value.parse::<u8>().is_ok())
    );
    assert_eq!(words("launch__waves")[1..], ["62.06"]);
    let names = ncu("--import faults --list-metrics");
    assert!(names.lines().any(|it| it == DURATION) && !names.contains(' '));
}

#[test]
fn kernelbot_finds_its_tables_and_kernel_headings() {
    let text = ncu("--import faults -c 2 --print-details body");
    let headings = text.lines().filter(|it| it.starts_with("  ") && !it.starts_with("   "));
    assert_eq!(
        Vec::from_iter(headings.map(|it| it.trim().split('(').next().unwrap())),
        ["strided", "strided_fixed"]
    );
    for (name, row) in [
        ("GPU Throughput", "Compute (SM) Throughput"),
        ("Pipe Utilization (% of active cycles)", "FP64"),
        ("Warp State (All Cycles)", "Stall Long Scoreboard"),
    ] {
        let table = text
            .split(&format!("Table Name : {name}\n"))
            .nth(1)
            .unwrap()
            .split("\n\n")
            .next()
            .unwrap();
        assert!(
            table.contains(row) && !table.contains("Section") && !table.contains("n/a"),
            "{table}"
        );
    }
}

#[test]
fn benchkit_skips_the_header_lines_of_lists() {
    for (flags, skipped, name) in [
        ("--list-sets", [3, 0], "basic"),
        ("--list-sections", [3, 0], "SpeedOfLight"),
        ("--query-metrics --chip gh100", [4, 2], "dram__bytes"),
    ] {
        let text = ncu(flags);
        let first: Vec<_> =
            text.lines().map(|line| line.split_whitespace().next().unwrap()).collect();
        let (before, names) = first[..first.len() - skipped[1]].split_at(skipped[0]);
        assert!(names.contains(&name) && before[before.len() - 1].starts_with('-'), "{flags}");
        assert!(
            names
                .iter()
                .all(|it| it.starts_with(char::is_alphabetic) && it.parse::<u32>().is_err())
        );
    }
}

#[test]
fn drgpu_matches_whole_metric_names_and_sections() {
    let request = "--metrics 'regex:sm__inst_issued.avg.per_cycle_active$' --section \
                   'regex:^(?!Speed|Mem).*Stats$'";
    let plan = Scratch::new()
        .gpucount(&format!("plan --chip GH100 --strict --format json {request}"))
        .expect(0)
        .json();
    assert!(plan["passes"].to_string().contains("\"sm__inst_issued.avg.per_cycle_active\""));
    assert_eq!(
        list(&plan["sections"]),
        ["SchedulerStats", "WarpStateStats", "InstructionStats", "LaunchStats"]
    );
}

#[test]
fn a_line_ranker_reads_the_source_csv() {
    for (view, first) in [("cuda", "Line No"), ("cuda,sass", "Line No"), ("sass", "Address")] {
        let rows = rows(&ncu(&format!(
            "--import faults -k strided --page source --print-source {view} --csv"
        )));
        assert_eq!(
            [&rows[0][0], &rows[1][0], &rows[1][1], &rows[2][0]],
            ["File Path", "Function Name", "strided", first]
        );
        let total = |name: &str| {
            let column = rows[2].iter().position(|it| it == name).unwrap();
            rows[3..]
                .iter()
                .filter(|row| !row[0].is_empty())
                .map(|row| row[column].parse::<u64>().unwrap())
                .sum::<u64>()
        };
        assert_eq!(total("Instructions Executed"), 9_961_472);
        assert!(total("Warp Stall Sampling (All Samples)") > total("stall_long_scoreboard"));
    }
}

#[test]
fn the_details_page_has_the_titles_and_labels_that_parsers_look_for() {
    let rows = rows(&ncu("--import faults -k contend_fixed --csv --print-units base"));
    let find = |section: &str, label: &str| {
        let row =
            rows.iter().find(|row| row[11].contains(section) && row[12] == label).expect(label);
        assert!(row[14].parse::<f64>().is_ok() || label == "Branch Efficiency", "{label}");
        row
    };
    assert!(find("GPU Speed Of Light Throughput", "Duration")[14].parse::<u64>().is_ok());
    assert_eq!(find("Memory Workload Analysis", "Memory Throughput")[13], "byte/s");
    for (section, labels) in [
        (
            "GPU Speed Of Light Throughput",
            "Elapsed Cycles;SM Frequency;SM Active Cycles;Compute (SM) Throughput;Memory \
             Throughput",
        ),
        (
            "GPU Speed Of Light Throughput",
            "DRAM Throughput;L1/TEX Cache Throughput;L2 Cache Throughput",
        ),
        ("Memory Workload Analysis", "Mem Busy;Max Bandwidth;L1/TEX Hit Rate;L2 Hit Rate"),
        ("Occupancy", "Theoretical Occupancy;Achieved Occupancy"),
        ("Launch Statistics", "Registers Per Thread;Threads"),
        ("Warp State Statistics", "Warp Cycles Per Issued Instruction"),
        (
            "",
            "Block Limit Registers;Block Limit Shared Mem;Block Limit Warps;Block Limit SM;Grid \
             Size;Block Size;Waves Per SM",
        ),
        (
            "",
            "Static Shared Memory Per Block;Dynamic Shared Memory Per Block;Achieved Active Warps \
             Per SM",
        ),
        (
            "",
            "Executed Ipc Active;Issue Slots Busy;SM Busy;Mem Pipes Busy;Executed Instructions;No \
             Eligible",
        ),
        (
            "",
            "Active Warps Per Scheduler;Eligible Warps Per Scheduler;Avg. Active Threads Per Warp",
        ),
        ("", "Avg. Not Predicated Off Threads Per Warp;Branch Efficiency;Avg. Divergent Branches"),
    ] {
        labels.split(';').for_each(|label| _ = find(section, label));
    }
}

#[test]
fn nvprofs_names_are_short_names_in_every_dialect() {
    Scratch::new().gpucount("plan --chip GH100 --strict --metrics @nvprof-names.txt").expect(0);
}

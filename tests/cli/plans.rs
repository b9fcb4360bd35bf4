//! Plans, listings, and the files that people write.

use crate::support::*;

const PLAN: &str = "plan --chip GH100 --format json";
const SECTION: &str = "id: Mine\nrows:\n  - {label: Bytes, metric: dram__bytes.sum}\n  - name: \
                       twice\n    formula: 2 * duration\n";

#[test]
fn the_four_lists_take_no_more_passes_than_the_librarys_schedule() {
    for (name, library, passes, split) in [
        ("throughput", 9, 8, 0),
        ("kernel-agent", 12, 10, 3),
        ("accel-sim", 6, 6, 0),
        ("nersc-roofline", 2, 2, 0),
    ] {
        let plan =
            Scratch::new().gpucount(&format!("{PLAN} --metrics @{name}.txt")).expect(0).json();
        assert_eq!(plan["library_passes"], library, "{name}");
        assert_eq!(list(&plan["passes"]).len(), passes, "{name}");
        assert_eq!(plan["split_metrics"], split, "{name}");
        let planned = plan["passes"].to_string();
        let wanted =
            std::fs::read_to_string(repository().join(format!("tests/requests/{name}.txt")));
        let lacking = |metric: &&str| !planned.contains(metric) && !metric.starts_with("launch__");
        for metric in wanted.unwrap().lines().filter(lacking) {
            assert!(plan["unavailable"].to_string().contains(metric), "{metric} is in no pass");
        }
    }
}

#[test]
fn a_saved_plan_shows_without_cupti_and_one_of_format_1_opens() {
    let scratch = Scratch::new();
    let made = scratch
        .gpucount(&format!("{PLAN} --section Occupancy --metrics dram__bytes,nonsense -o p.yaml"))
        .expect(0)
        .json();
    assert_eq!(
        scratch.gpucount("plan p.yaml --format json --cupti-dir /none").expect(0).json(),
        made
    );
    scratch.gpucount(&format!("{PLAN} -o p.yaml")).expect(2).says("add -f");
    let old = scratch.gpucount("plan plan-format-1.yaml --format json").expect(0).json();
    assert!(
        list(&old["passes"]).len() == 8
            && old["passes"][0]["metrics"].to_string().contains(DURATION)
    );
}

#[test]
fn patterns_expand_and_unknown_names_get_suggestions() {
    let scratch = Scratch::new();
    let shown = "plan --chip gh100 --metrics \
                 'regex:^dram__bytes_r.{1,3}$,breakdown:dram__throughput,gld_request,dram__byts.\
                 sum,gld_inst_8bit'";
    let ran = scratch
        .gpucount(shown)
        .expect(0)
        .says("dram__bytes_read.max")
        .says("dram__cycles_active.avg.pct_of_peak");
    ran.says("global_op_ld.sum")
        .says("did you mean dram__bytes.sum")
        .says("do not count global loads by width");
    scratch.gpucount(&format!("{shown} --strict")).expect(2);
    scratch.gpucount("plan --chip GH101").expect(2).says("did you mean GH100");
    scratch
        .gpucount("plan --chip GH100 --section SpedOfLight")
        .expect(2)
        .says("did you mean SpeedOfLight");
}

#[test]
fn list_and_why_answer_for_a_chip() {
    let scratch = Scratch::new();
    scratch
        .gpucount("list metrics sm__throughput --chip GH100")
        .expect(0)
        .says("sm__throughput throughput % 8");
    scratch.gpucount("list sections occ --chip GH100").expect(0).says("Occupancy 1");
    scratch
        .gpucount("plan --chip GH100 --why duration,dram_read_bytes")
        .expect(0)
        .says("can share a pass");
    scratch
        .gpucount(&format!("plan --chip GH100 --why {SECTORS},{FFMA}"))
        .expect(0)
        .says("cannot share")
        .says("conflicts with");
    scratch.gpucount("man").expect(0).says(".TH gpucount");
    scratch.gpucount("completions bash").expect(0).says("--replay-mode");
}

#[test]
fn each_version_of_cupti_plans_or_is_refused_with_its_path() {
    let scratch = Scratch::new();
    for (version, schedule) in [("12_8", "metrics"), ("12_9", "packed"), ("13_5", "packed")] {
        let plan = scratch
            .gpucount(&format!(
                "{PLAN} --metrics @throughput.txt --cupti-dir $GPUCOUNT_CUPTI_{version}"
            ))
            .expect(0)
            .json();
        assert!(
            plan["schedule"] == schedule && (8..=9).contains(&list(&plan["passes"]).len()),
            "{version}"
        );
    }
    scratch
        .gpucount(&format!("{PLAN} --cupti-dir tmp"))
        .expect(2)
        .says("tmp does not hold CUPTI")
        .says("gpucount fetch");
    scratch.write("broken/libcupti.so.13", "text");
    scratch.write("broken/libnvperf_host.so", "text");
    scratch
        .gpucount(&format!("{PLAN} --cupti-dir broken"))
        .expect(1)
        .says("broken/libnvperf_host.so");
}

#[test]
fn files_as_people_save_them_give_the_clean_files_plan() {
    let scratch = Scratch::new();
    let plan = |section: &[u8], metrics: &[u8]| {
        scratch.write("own/mine.yaml", section);
        scratch.write("my list.txt", metrics);
        scratch
            .gpucount(&format!(
                "{PLAN} --section-folder own --section mine --metrics '@my list.txt'"
            ))
            .expect(0)
            .json()
    };
    let clean = plan(SECTION.as_bytes(), b"ipc\nlts__t_bytes.sum\n");
    let untidy = [
        SECTION.replace("formula", "Formula").replace("dram__", "DRAM__"),
        " IPC ,\n\n# level 2\nlts__t_bytes.SUM # bytes".into(),
    ];
    let untidy = untidy.map(|text| format!("\u{feff}{}", text.replace('\n', "  \r\n")));
    assert_eq!(plan(untidy[0].as_bytes(), untidy[1].as_bytes()), clean);
    let wide =
        untidy.map(|text| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_eq!(plan(&wide[0], &wide[1]), clean);
}

#[test]
fn a_broken_section_is_refused_with_its_file_and_line() {
    let scratch = Scratch::new();
    for (text, complaint) in [
        (
            SECTION.replace("label", "lable"),
            "mine.yaml:3: unknown key `lable`; did you mean label?",
        ),
        (SECTION.replace("2 *", "2 * *"), "mine.yaml:5: bad formula"),
        (
            SECTION.replace("duration", "twice"),
            "mine.yaml:4: formulas form a cycle: twice -> twice",
        ),
        (SECTION.replace("twice", "ipc"), "mine.yaml:4: duplicate name `ipc`"),
        (
            format!("{SECTION}title: &a x\ndescription: *a\n"),
            "mine.yaml:7: YAML aliases are not allowed",
        ),
        (
            format!("{SECTION}values: {}{}", "[".repeat(99), "]".repeat(99)),
            "mine.yaml:6: this is nested deeper",
        ),
        ("#".repeat(5 << 20), "larger than the limit"),
    ] {
        scratch.write("own/mine.yaml", text);
        scratch.gpucount("list sections --section-folder own").expect(2).says(complaint);
    }
}

#[test]
fn a_request_of_only_unknown_names_is_refused() {
    let scratch = Scratch::new();
    scratch.gpucount(&format!("{PLAN} --metrics nonsense")).expect(2).says("nonsense");
    scratch.write(
        "many.txt",
        (0..20_000).map(|it| format!("no__such_{it}.sum\n")).collect::<String>(),
    );
    scratch.gpucount(&format!("{PLAN} --metrics @many.txt")).expect(2);
}

#[test]
fn every_row_has_a_metric_or_is_absent_on_every_chip_of_every_library() {
    let scratch = Scratch::new();
    let names = |what: &str| {
        let listed = scratch.gpucount(&format!("list {what} --format json")).expect(0).json();
        Vec::from_iter(list(&listed).iter().map(|it| it["name"].as_str().unwrap().to_owned()))
            .join(",")
    };
    let request = format!("--section 'regex:.' --metrics {}", names("counters"));
    for library in
        ["DIR", "12_8", "12_9", "13_5"].map(|it| format!("--cupti-dir $GPUCOUNT_CUPTI_{it}"))
    {
        let chips =
            scratch.gpucount(&format!("list chips --format json {library}")).expect(0).json();
        let chips = list(&chips)
            .iter()
            .map(|it| it["chip"].as_str().unwrap())
            .filter(|it| !it.starts_with("GV"));
        assert!(chips.clone().count() > 20);
        for chip in chips {
            let ran = scratch
                .gpucount(&format!("plan --chip {chip} {request} {library} --format json"))
                .expect(0);
            assert_eq!(ran.json()["unavailable"].to_string(), "{}", "{chip} with {library}");
        }
    }
}

//! Command lines that existing scripts use, read the way those scripts read them.

const LONG_LINE: &str = "--export TEST --force-overwrite --target-processes application-only --replay-mode kernel \
     --kernel-name-base function --launch-skip-before-match 0 --section ComputeWorkloadAnalysis \
     --section InstructionStats --section LaunchStats --section MemoryWorkloadAnalysis --section \
     MemoryWorkloadAnalysis_Chart --section MemoryWorkloadAnalysis_Deprecated --section \
     MemoryWorkloadAnalysis_Tables --section Occupancy --section SchedulerStats --section \
     SourceCounters --section SpeedOfLight --section SpeedOfLight_RooflineChart --section \
     WarpStateStats --sampling-interval auto --sampling-max-passes 5 --sampling-buffer-size \
     33554432 --profile-from-start 1 --disable-profiler-start-stop --cache-control all \
     --clock-control base --apply-rules yes --import-source yes --check-exit-code yes";

const READ_ALL: &str = r#"
import io, pandas
def after_program_output(name):
    text = open(name).read()
    return io.StringIO(text[text.index('"ID"'):])
accel = pandas.read_csv("accel.csv", keep_default_na=False)
assert list(accel["ID"][1:]) == ["0", "1", "2", "3"] and set(accel["Device"][1:]) == {"0"}
assert set(accel["sm__inst_executed_pipe_fp16.sum"][1:]) == {"n/a"}
nersc = pandas.read_csv(after_program_output("nersc.csv"))
assert "Host Name" in nersc and len(nersc) == 2 * 15 and nersc["Metric Value"].notna().all()
assert set(nersc[nersc["Metric Name"] == "dram__bytes.sum"]["Metric Unit"]) == {"byte"}
agent = pandas.read_csv("agent.csv")
assert len(agent) == 21 and agent["dram__bytes_read.sum"][0] == "byte"
assert (agent["launch__registers_per_thread"][1:].astype(float) > 0).all()
assert set(pandas.read_csv("scout.csv")["Kernel Name"]) >= {"_Z3fooPKfPf"}
assert all(line[0] == line[-1] == '"' for line in open("scout.csv").read().splitlines())
assert set(pandas.read_csv("bench.csv")["ID"]) == {0, 1}
"#;

on_gpu! {
    fn the_long_command_line_runs_as_it_stands(scratch) {
        let ran = scratch
            .gpucount(&format!("{LONG_LINE} ./loop 1 16 0"))
            .expect(0)
            .says("result ok")
            .says("all collected");
        assert_eq!(ran.err.matches("clocks are left alone").count(), 1);
        scratch.gpucount("-i TEST.gpucount --page source").expect(0).says("loop.cu:");
    }

    fn each_script_gets_the_csv_that_it_expects(scratch) {
        for line in [
            "$G --metrics $(paste -sd, accel-sim.txt),,smsp__inst_executed.sum --csv --page raw \
             --target-processes all -c 4 -o X ./loop 2 16 0",
            "$G --import X.ncu-rep --csv --page raw > accel.csv",
            "$G -k foo --metrics $(paste -sd, nersc-roofline.txt) --csv ./loop 2 16 0 > nersc.csv",
            "$G --csv --page=raw --kernel-name-base=demangled --target-processes=all \
             --replay-mode=kernel --profile-from-start=on --log-file=agent.csv --metrics=$(paste \
             -sd, kernel-agent.txt) --launch-skip=10 --launch-count=20 python train.py 1",
            "$G -f --csv --log-file scout.csv --print-units base --print-kernel-base mangled \
             --metrics $(paste -sd, throughput.txt) ./loop 1 16 0",
            "CUDA_INJECTION64_PATH=none $G --nvtx --nvtx-include started --target-processes all \
             --import-source yes --set full --csv -f --log-file bench.csv ./kinds ranges",
        ] {
            scratch.shell(line).expect(0);
        }
        scratch.write("read.py", READ_ALL);
        scratch.shell("python3 read.py").expect(0);
    }

    fn diff_passes_a_repeat_and_fails_a_fifth_more_work(scratch) {
        for (name, mebibytes) in [("first", 80), ("second", 80), ("more", 96)] {
            scratch
                .gpucount(&format!("--section SpeedOfLight -o {name} ./loop 5 {mebibytes} 0"))
                .expect(0);
        }
        scratch.gpucount("diff first second --fail-above duration=5").expect(0);
        scratch.gpucount("diff first more --fail-above duration=5").expect(5).says("FAILED foo");
    }
}

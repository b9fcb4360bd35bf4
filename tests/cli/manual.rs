//! The output that the manual quotes is what the recordings give today.

use crate::support::*;

#[test]
fn quoted_output_is_real() {
    let scratch = Scratch::new();
    ["gpt", "gpt-1", "gpt-2"].iter().for_each(|it| scratch.unpack(it));
    let walk = [
        "report gpt",
        "report gpt --brief",
        "report gpt --group-by shape",
        "diff gpt gpt-1",
        "report gpt-1 --brief",
        "diff gpt-1 gpt-2",
        "report gpt-2",
    ];
    for (page, commands) in
        [("README.md", &["report gpt --brief"][..]), ("docs/walkthrough.md", &walk)]
    {
        let real = String::from_iter(commands.iter().map(|it| scratch.gpucount(it).expect(0).out));
        let text = std::fs::read_to_string(repository().join(page)).unwrap();
        let blocks = text.split("```").filter_map(|it| it.strip_prefix("console\n"));
        let quoted =
            Vec::from_iter(blocks.flat_map(str::lines).filter(|it| !it.starts_with(['$', '.'])));
        assert!(quoted.len() > 10);
        for line in quoted {
            assert!(real.lines().any(|it| it == line), "{page} has `{line}`, but not:\n{real}");
        }
    }
}

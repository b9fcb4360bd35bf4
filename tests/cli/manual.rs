//! The output that the manual quotes is what the recordings give today.

use crate::support::*;

#[test]
fn quoted_output_is_real() {
    let scratch = Scratch::new();
    ["gpt", "layout", "layout-cured"].iter().for_each(|it| scratch.unpack(it));
    let walk = ["report layout", "report layout --group-by shape", "diff layout layout-cured"];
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

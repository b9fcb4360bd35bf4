//! Data goes one way through the source, as docs/architecture.md says.

use crate::support::*;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let all = entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|it| it == "rs") && !path.ends_with("tests.rs"))
        .collect()
}

#[test]
fn each_layer_uses_only_those_before_it_and_only_the_store_has_sql() {
    let forbidden: [(&str, &[&str]); 5] = [
        ("store", &["crate::trace", "crate::analysis", "crate::document", "crate::output"]),
        ("trace", &["rusqlite", "SELECT", "crate::analysis", "crate::document", "crate::output"]),
        ("analysis", &["rusqlite", "SELECT", "crate::document", "crate::output"]),
        ("document", &["rusqlite", "SELECT", "crate::output"]),
        ("output", &["rusqlite", "SELECT", "crate::store", "crate::analysis", ".report"]),
    ];
    for (layer, words) in forbidden {
        for path in files(&repository().join("src").join(layer)) {
            let text = std::fs::read_to_string(&path).unwrap();
            assert_eq!(words.iter().find(|&word| text.contains(word)), None, "{}", path.display());
        }
    }
}

/// The modules of `output` that a file's `use` lines and paths name.
fn imports(module: &str, text: &str, modules: &[&String]) -> BTreeSet<String> {
    let parent = module.rsplit_once("::").map_or("", |(parent, _)| parent);
    let mut found = BTreeSet::new();
    for (prefix, base) in [("super::", parent), ("crate::", "")] {
        for after in text.split(prefix).skip(1) {
            let end =
                if after.starts_with('{') { after.find('}') } else { after.find([';', '(', '{']) };
            for name in after[..end.unwrap()].trim_start_matches('{').split(',').map(str::trim) {
                let path = format!("{base}::{name}::");
                let owns =
                    |it: &&&String| path.trim_start_matches(':').starts_with(&format!("{it}::"));
                found.extend(
                    modules.iter().filter(owns).max_by_key(|it| it.len()).map(|&it| it.clone()),
                );
            }
        }
    }
    found
}

#[test]
fn output_has_no_import_cycle() {
    let source = repository().join("src");
    let texts = BTreeMap::from_iter(files(&source.join("output")).into_iter().map(|path| {
        let name = path.strip_prefix(&source).unwrap().with_extension("");
        let name = name.to_str().unwrap().trim_end_matches("/mod").replace('/', "::");
        (name, std::fs::read_to_string(path).unwrap())
    }));
    let modules = Vec::from_iter(texts.keys());
    let mut left = BTreeMap::from_iter(texts.iter().map(|(name, text)| {
        let mut used = imports(name, text, &modules);
        used.extend(
            modules.iter().filter(|it| it.starts_with(&format!("{name}::"))).map(|&it| it.clone()),
        );
        (name.clone(), used)
    }));
    assert!(left["output::text::counters"].contains("output::text::sections"));
    while let Some(free) =
        left.keys().find(|&name| left[name].iter().all(|used| !left.contains_key(used))).cloned()
    {
        left.remove(&free);
    }
    assert_eq!(left, BTreeMap::new());
}

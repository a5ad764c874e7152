//! The manual's examples and links.

use std::path::{Path, PathBuf};
use stride_config::Config;

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let folders = ["docs", "docs/guide"].map(|folder| std::fs::read_dir(root.join(folder)).unwrap());
    let docs = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    let pages =
        docs.filter(|path| path.extension().is_some_and(|ending| ending == "md")).chain([root.join("README.md")]);
    pages.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn every_toml_example_is_a_file_that_stride_accepts() {
    let mut examples = 0;
    for (path, page) in pages() {
        for block in page.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap()) {
            // One that names other files is tried with them, when its guide page is followed.
            if block.contains("\ninclude = [\"*") || block.contains("{ file = ") {
                continue;
            }
            Config::parse(&path, block).unwrap_or_else(|error| panic!("{}\n{block}", error.report()));
            examples += 1;
        }
    }
    assert!(examples > 3);
}

#[test]
fn every_link_to_a_file_leads_to_one() {
    for (path, page) in pages() {
        let targets = page.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap());
        for target in targets.filter(|target| !target.contains("://")) {
            assert!(path.parent().unwrap().join(target).exists(), "{} links to {target}", path.display());
        }
    }
}

//! The archived files that a reader's `DIR/TABLE/**/*.parquet` finds.

use std::path::{Path, PathBuf};

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// All their rows, with each value as text, and NULL as `NULL`.
pub fn archived_rows(table: &Path) -> Vec<Vec<String>> {
    let files =
        files_under(table).into_iter().filter(|file| file.extension().is_some_and(|ending| ending == "parquet"));
    let all: Vec<_> = files.map(|file| stride_files::read(std::fs::read(file).unwrap().into()).unwrap().rows).collect();
    let rows = all.iter().flat_map(|rows| rows.iter());
    rows.map(|row| row.values().map(|value| value.text().map_or("NULL".into(), String::from)).collect()).collect()
}

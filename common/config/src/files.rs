//! The file, and those that it includes. Their texts are counted as one, so that an offset tells both file and line.

use std::io::Read;
use std::path::{Path, PathBuf};
use stride_base::{Error, Result};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_BYTES_IN_ALL: usize = 64 << 20;

#[derive(Clone, Debug, Default)]
pub(crate) struct File {
    pub path: PathBuf,
    pub text: String,
    /// The offset of its first byte.
    pub start: usize,
}

/// The first is the main one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Files(pub Vec<File>);

pub(crate) fn read_text(path: &Path, if_missing: &str) -> Result<String> {
    let mut text = String::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text));
    let unreadable =
        |why: &dyn std::fmt::Display, help| Error::usage(format!("cannot read {}: {why}", path.display()), help);
    match read {
        Err(error) if error.kind() == std::io::ErrorKind::InvalidData => Err(unreadable(&error, "save it as UTF-8")),
        Err(error) => Err(unreadable(&error, if_missing)),
        Ok(length) if length as u64 > MAX_FILE_BYTES => {
            Err(unreadable(&"it is over 16 MiB", "divide it, with `include`"))
        }
        Ok(_) => Ok(plain_text(&text)),
    }
}

fn plain_text(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

impl File {
    /// A path that this file names.
    pub fn beside(&self, path: &str) -> PathBuf {
        self.path.with_file_name("").join(path)
    }

    /// Each with its offset. What is wrong with the key, or with the file, is found when that is read.
    fn include_patterns(&self) -> Vec<(String, usize)> {
        let Some(root) = self.text.contains("include").then(|| DeTable::parse(&self.text).ok()).flatten() else {
            return Vec::new();
        };
        let pattern = |value: &Spanned<DeValue<'_>>| Some((value.get_ref().as_str()?.to_owned(), value.span().start));
        match root.get_ref().get("include") {
            Some(value) if let Some(items) = value.get_ref().as_array() => items.iter().filter_map(pattern).collect(),
            value => Vec::from_iter(value.and_then(pattern)),
        }
    }

    /// A pattern that matches nothing would have `apply --prune` retire all that it once held.
    fn matches(&self, pattern: &str) -> Result<Vec<PathBuf>> {
        let directory = glob::Pattern::escape(&self.beside("").to_string_lossy());
        let wrong = |why: &dyn std::fmt::Display| {
            Error::usage(
                format!("`include` has {pattern:?}: {why}"),
                "give paths from this file, as in \"jobs/*.toml\"",
            )
        };
        // An editor's lock files begin with a dot.
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let found = glob::glob_with(&Path::new(&directory).join(pattern).to_string_lossy(), options)
            .map_err(|error| wrong(&error))?;
        let paths = found.collect::<Result<Vec<_>, _>>().map_err(|error| wrong(&error))?;
        if paths.is_empty() { Err(wrong(&"it matches no file")) } else { Ok(paths) }
    }
}

impl Files {
    pub fn load(path: &Path) -> Result<Self> {
        Self::of(path, &read_text(path, "name the file with --config, or write one with `stride init`")?)
    }

    pub fn of(path: &Path, text: &str) -> Result<Self> {
        let mut files = Self(vec![File { path: path.into(), text: plain_text(text), start: 0 }]);
        let mut known = std::collections::HashSet::from([path.canonicalize().unwrap_or_default()]);
        for (pattern, offset) in files.0[0].include_patterns() {
            let location = Some(files.location(offset).into());
            files.include(&pattern, &mut known).map_err(|error| Error { location, ..error })?;
        }
        Ok(files)
    }

    fn include(&mut self, pattern: &str, known: &mut std::collections::HashSet<PathBuf>) -> Result<()> {
        for path in self.0[0].matches(pattern)? {
            if !known.insert(path.canonicalize().unwrap_or(path.clone())) {
                continue;
            }
            let start = self.0.last().map_or(0, |last| last.start + last.text.len() + 1);
            if start > MAX_BYTES_IN_ALL {
                return Err(Error::usage("the included files are over 64 MiB", "apply them in parts"));
            }
            self.0.push(File { text: read_text(&path, "let the pattern match only files of jobs")?, path, start });
        }
        Ok(())
    }

    pub fn at(&self, offset: usize) -> &File {
        &self.0[self.0.partition_point(|file| file.start <= offset).saturating_sub(1)]
    }

    /// `file:line`.
    pub fn location(&self, offset: usize) -> String {
        let file = self.at(offset);
        format!(
            "{}:{}",
            file.path.display(),
            1 + file.text.bytes().take(offset - file.start).filter(|byte| *byte == b'\n').count()
        )
    }

    /// That of the first word on the line that a location ends with.
    pub fn offset_of(&self, location: &str) -> Option<usize> {
        let (name, line) = location.rsplit(", named at ").next()?.rsplit_once(':')?;
        let file = self.0.iter().find(|file| file.path.display().to_string() == name)?;
        let before: usize =
            file.text.split_inclusive('\n').take(line.parse::<usize>().ok()?.saturating_sub(1)).map(str::len).sum();
        Some(file.start + before + file.text[before..].find(char::is_alphanumeric).unwrap_or(0))
    }
}

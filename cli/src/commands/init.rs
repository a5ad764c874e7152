//! `init`.

use crate::output::line;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use stride_base::{Error, Result};

/// Editors find it by the file's first line.
const SCHEMA_FILE: &str = "stride.schema.json";

pub fn init(file: &Path) -> Result<()> {
    let text = format!("#:schema ./{SCHEMA_FILE}\n\n{}", include_str!("init.toml"));
    let written = std::fs::File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(file)
        .and_then(|mut to| to.write_all(text.as_bytes()));
    let help = match file.exists() {
        true => "edit the file that is there, or name another with --config",
        false => "check that its directory exists, and that you may write there",
    };
    written.map_err(|error| Error::usage(format!("cannot create {}: {error}", file.display()), help))?;
    let schema = file.with_file_name(SCHEMA_FILE);
    std::fs::write(&schema, serde_json::to_string_pretty(&stride_config::schema())?).map_err(|error| {
        Error::usage(format!("cannot write {}: {error}", schema.display()), "`stride schema` prints it")
    })?;
    line(format!("wrote {}; set its source and its job, and then run `stride check`", file.display()));
    Ok(())
}

//! `init`.

use crate::output::line;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use stride_base::{Error, Result};

pub fn init(file: &Path) -> Result<()> {
    let written = std::fs::File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(file)
        .and_then(|mut to| to.write_all(include_bytes!("init.toml")));
    let help = match file.exists() {
        true => "edit the file that is there, or name another with --config",
        false => "check that its directory exists, and that you may write there",
    };
    written.map_err(|error| Error::usage(format!("cannot create {}: {error}", file.display()), help))?;
    line(format!("wrote {}; set its source and its job, and then run `stride check`", file.display()));
    Ok(())
}

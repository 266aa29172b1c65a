//! Writes a file that the command line names.

use std::io::Read;
use std::path::Path;

use datax_engine::{Error, Result};

/// A pipe or a device, such as /dev/stdout, which can only be added to.
pub fn is_stream(path: &Path) -> bool {
    path.starts_with("/dev") && !path.starts_with("/dev/shm")
        || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// A reader of the file sees the old text or the new, never a part.
pub fn replace_file(flag: &str, path: &Path, mut text: impl Read, mode: u32) -> Result<()> {
    let mut write = || {
        if is_stream(path) {
            return std::io::copy(
                &mut text,
                &mut std::fs::OpenOptions::new().append(true).open(path)?,
            )
            .map(drop);
        }
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;

        let mut file = tempfile::Builder::new()
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(mode))
            .tempfile_in(path.parent().unwrap_or(&path))?;
        std::io::copy(&mut text, &mut file)?;
        Ok(file.persist(path).map(drop)?)
    };
    write().map_err(|error: std::io::Error| {
        Error::fatal(format_args!(
            "{flag}: cannot write {} ({}); give a file in a directory that exists and has room",
            path.display(),
            error.kind()
        ))
    })
}

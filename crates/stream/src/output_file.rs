//! streamwriter's file, which gets its lines only when the job has succeeded.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// A new file's permissions, before the umask.
const NEW_FILE_MODE: u32 = 0o666;

pub enum OutputFile {
    /// A pipe or a device takes each line at once.
    Stream(File),
    /// `draft` is removed when it is dropped.
    Regular { draft: NamedTempFile, path: PathBuf },
}

impl OutputFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        let directory = path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(directory)?;
        let mut builder = tempfile::Builder::new();
        builder.prefix(".datax-rs-");
        let draft = match OpenOptions::new().append(true).open(path) {
            Ok(file) if !file.metadata()?.is_file() => return Ok(Self::Stream(file)),
            // A file may be writable in a directory that is not.
            Ok(_) => builder.tempfile_in(directory).or_else(|_| builder.tempfile())?,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                builder.permissions(Permissions::from_mode(NEW_FILE_MODE)).tempfile_in(directory)?
            }
            Err(error) => return Err(error),
        };
        Ok(Self::Regular { draft, path: path.to_owned() })
    }

    pub fn as_file(&self) -> &File {
        match self {
            Self::Stream(file) => file,
            Self::Regular { draft, .. } => draft.as_file(),
        }
    }

    pub fn publish(self) -> io::Result<()> {
        let Self::Regular { draft, path } = self else { return Ok(()) };
        if path.symlink_metadata().is_err() {
            return Ok(draft.persist(path).map(drop)?);
        }
        // Written in place, an existing file keeps its owner, its mode and its links.
        io::copy(&mut draft.reopen()?, &mut File::create(path)?).map(drop)
    }
}

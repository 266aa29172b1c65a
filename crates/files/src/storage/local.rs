//! This machine's file system.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;

use super::api::{Entry, Input, Output, Storage};

pub struct Local;

fn text_of(path: PathBuf) -> io::Result<String> {
    let refusal = |path| io::Error::other(format!("the name {path:?} is not UTF-8; rename it"));
    path.into_os_string().into_string().map_err(refusal)
}

impl Storage for Local {
    fn entry(&self, path: &str) -> io::Result<Option<Entry>> {
        let found = match fs::metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            found => found?,
        };
        Ok(Some(Entry {
            path: path.to_owned(),
            is_directory: found.is_dir(),
            bytes: found.len(),
            modified: found
                .mtime()
                .saturating_mul(1_000_000_000)
                .saturating_add(found.mtime_nsec()),
        }))
    }

    fn list(&self, directory: &str) -> io::Result<Vec<Entry>> {
        let entry = |item: io::Result<fs::DirEntry>| self.entry(&text_of(item?.path())?);
        fs::read_dir(directory)?.filter_map(|item| entry(item).transpose()).collect()
    }

    fn real_path(&self, path: &str) -> io::Result<String> {
        text_of(fs::canonicalize(path)?)
    }

    fn open(&self, path: &str) -> io::Result<Arc<dyn Input>> {
        let found = fs::metadata(path)?;
        if !found.is_file() {
            return Err(io::Error::other(
                "it is a pipe or a device; save its rows to a file first",
            ));
        }
        Ok(Arc::new(LocalFile { file: File::open(path)?, bytes: found.len() }))
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn Output>> {
        Ok(Box::new(File::create_new(path)?))
    }

    fn create_directories(&self, path: &str) -> io::Result<()> {
        fs::create_dir_all(path)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove_directory(&self, path: &str) -> io::Result<()> {
        fs::remove_dir_all(path)
    }
}

struct LocalFile {
    file: File,
    bytes: u64,
}

impl Input for LocalFile {
    fn bytes(&self) -> u64 {
        self.bytes
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.file.read_at(buffer, offset)
    }
}

impl Output for File {
    fn close(self: Box<Self>) -> io::Result<()> {
        self.sync_all()
    }
}

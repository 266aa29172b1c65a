//! Reads a job from a file or standard input.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use datax_job::secrets::is_connection_string;
use datax_job::{Diagnostics, Json, MAX_FILE_BYTES, Variables};

/// The job file's name for messages. A URL may hold a password, so it is not repeated.
pub fn display_name(path: &Path) -> String {
    match path.to_str() {
        Some("-") => "standard input".to_owned(),
        _ if is_url(path) || is_database(path) => "the job URL".to_owned(),
        _ => path.display().to_string(),
    }
}

pub async fn read(path: &Path, variables: &Variables, problems: &Diagnostics) -> Option<Json> {
    if is_url(path) {
        problems.error("", "is not fetched; pipe it in: curl -fsS URL | datax-rs -");
        return None;
    }
    if is_database(path) {
        problems.error("", "names a database; to copy one, run datax-rs copy SRC_URL DST_URL");
        return None;
    }
    // On its own thread, so that a signal can end a wait for standard input.
    let path = path.to_owned();
    let reading = tokio::task::spawn_blocking(move || read_bytes(&path)).await;
    match reading.unwrap_or_else(|error| Err(io::Error::other(error))) {
        Ok(bytes) => Json::from_file(&bytes, variables, problems),
        Err(error) => {
            problems.error("", format_args!("cannot be read ({error}); check the path"));
            None
        }
    }
}

fn is_url(path: &Path) -> bool {
    let text = path.to_string_lossy().to_lowercase();
    text.starts_with("http://") || text.starts_with("https://")
}

fn is_database(path: &Path) -> bool {
    is_connection_string(&path.to_string_lossy()) && !path.exists()
}

fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

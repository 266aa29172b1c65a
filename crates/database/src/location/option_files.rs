//! The `[client]` options that the `mysql` client would find. Messages never quote a file's lines.

use std::collections::HashMap;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use ini_core::Item;

use super::login_file;

const MAX_FILE_BYTES: u64 = 1 << 20;
/// This also ends a file that includes itself.
const MAX_FILES: usize = 200;

/// The last value of each option, by its name with hyphens.
#[derive(Default)]
pub struct OptionFiles {
    options: HashMap<String, Found>,
    login_path: Option<String>,
    has_login_path: bool,
    files_read: usize,
}

pub struct Found {
    /// `None` for a name that stands alone.
    pub value: Option<String>,
    pub file: PathBuf,
}

impl OptionFiles {
    /// A `defaults_file` takes the place of the usual files, but not of the encrypted one.
    pub fn read(defaults_file: Option<&str>, login_path: Option<&str>) -> Result<Self, String> {
        let mut files = Self { login_path: login_path.map(str::to_lowercase), ..Self::default() };
        let in_home = |name: &str| env::home_dir().map(|home| home.join(name));
        if let Some(path) = defaults_file {
            let path = path.strip_prefix("~/").and_then(in_home).unwrap_or(path.into());
            let text = contents(&path).map_err(|cause| {
                format!("defaults-file: cannot read {} ({cause}); check the path", path.display())
            })?;
            files.parse(&path, &text)?;
        } else {
            let system = ["/etc/my.cnf", "/etc/mysql/my.cnf"].map(PathBuf::from);
            let server = env::var_os("MYSQL_HOME").map(|home| Path::new(&home).join("my.cnf"));
            for path in system.into_iter().chain(server).chain(in_home(".my.cnf")) {
                files.include(&path)?;
            }
        }
        let encrypted =
            env::var_os("MYSQL_TEST_LOGIN_FILE").map(PathBuf::from).or(in_home(".mylogin.cnf"));
        if let Some((Ok(bytes), path)) = encrypted.map(|path| (contents(&path), path)) {
            let text = login_file::decrypt(&bytes).ok_or(format!(
                "{} is damaged; write it again with mysql_config_editor",
                path.display()
            ))?;
            files.parse(&path, &text)?;
        }
        match login_path.is_some() && !files.has_login_path {
            true => Err("login-path: no readable option file has that group; list them with mysql_config_editor print --all".to_owned()),
            false => Ok(files),
        }
    }

    pub fn get(&self, name: &str) -> Option<&Found> {
        self.options.get(name)
    }

    /// The option's value, if it is not empty.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.value.as_deref().filter(|value| !value.is_empty())
    }

    pub fn flag(&self, name: &str) -> Option<bool> {
        let is_off = |value: &str| ["0", "off", "false"].contains(&value.to_lowercase().as_str());
        Some(!self.get(name)?.value.as_deref().is_some_and(is_off))
    }

    /// As the client does, skips a file that is missing or closed to this user.
    fn include(&mut self, path: &Path) -> Result<(), String> {
        contents(path).map_or(Ok(()), |text| self.parse(path, &text))
    }

    fn parse(&mut self, path: &Path, text: &[u8]) -> Result<(), String> {
        self.files_read += 1;
        if self.files_read > MAX_FILES {
            return Err(format!(
                "the option files include over {MAX_FILES} others; see whether {} includes itself",
                path.display()
            ));
        }
        let (text, mut is_wanted) = (String::from_utf8_lossy(text), false);
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            for item in ini_core::Parser::new(without_comment(line)).auto_trim(true) {
                match item {
                    Item::Section(group) => {
                        let is_named = Some(group.to_lowercase()) == self.login_path;
                        self.has_login_path |= is_named;
                        is_wanted = is_named || group.eq_ignore_ascii_case("client");
                    }
                    _ if line.trim_start().starts_with('!') => {}
                    Item::Property(name, value) if is_wanted => self.set(name, value, path),
                    Item::Error(_) => {
                        return Err(format!(
                            "{}, line {number}: a group's name lacks its ]; mend it",
                            path.display()
                        ));
                    }
                    _ => {}
                }
            }
            match line.trim().split_once(char::is_whitespace) {
                Some(("!include", file)) => self.include(Path::new(file.trim()))?,
                Some(("!includedir", folder)) => self.include_folder(folder.trim())?,
                _ => {}
            }
        }
        Ok(())
    }

    fn include_folder(&mut self, folder: &str) -> Result<(), String> {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "cnf"));
        paths.sort();
        paths.iter().try_for_each(|path| self.include(path))
    }

    fn set(&mut self, name: &str, value: Option<&str>, file: &Path) {
        let name = name.to_lowercase().replace('_', "-");
        let name = name.trim_start_matches("loose-");
        let (name, value) = match name.strip_prefix("skip-").or(name.strip_prefix("disable-")) {
            Some("password") => ("password", Some(String::new())),
            Some(name) => (name, Some("0".to_owned())),
            None => (name, value.map(unescaped)),
        };
        self.options.insert(name.to_owned(), Found { value, file: file.to_owned() });
    }
}

fn contents(path: &Path) -> std::io::Result<Vec<u8>> {
    let (file, mut bytes) = (fs::File::open(path)?, Vec::new());
    let metadata = file.metadata()?;
    // Anyone could have it send the password to a host of theirs.
    if metadata.is_file() && metadata.permissions().mode() & 0o002 != 0 {
        tracing::warn!(target: "Endpoint", "{} is ignored, as anyone may write to it; run chmod o-w on it.", path.display());
        return Err(std::io::Error::other("anyone may write to it"));
    }
    match file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 {
        ..=MAX_FILE_BYTES => Ok(bytes),
        _ => Err(std::io::Error::other("it is over 1 MB")),
    }
}

/// A `#` outside quotes begins a comment.
fn without_comment(line: &str) -> &str {
    let (mut quote, mut is_escaped) = (None, false);
    let end = line.find(|c| {
        if matches!(c, '\'' | '"') && !is_escaped && quote.is_none_or(|open| open == c) {
            quote = quote.xor(Some(c));
        }
        is_escaped = quote.is_some() && c == '\\' && !is_escaped;
        c == '#' && quote.is_none()
    });
    line[..end.unwrap_or(line.len())].trim()
}

fn unescaped(value: &str) -> String {
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    let (mut rest, mut plain) =
        (inside('"').or(inside('\'')).unwrap_or(value).chars(), String::new());
    while let Some(c) = rest.next() {
        match (c == '\\').then(|| rest.next()).flatten() {
            None => plain.push(c),
            Some('n') => plain.push('\n'),
            Some('t') => plain.push('\t'),
            Some('r') => plain.push('\r'),
            Some('b') => plain.push('\x08'),
            Some('s') => plain.push(' '),
            Some(next @ ('\\' | '"' | '\'')) => plain.push(next),
            Some(next) => plain.extend([c, next]),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The values are those that `my_print_defaults` prints.
    #[test]
    fn values_are_read_as_the_client_reads_them() {
        let text = "\u{feff}[Client]\r\nuser = a b  # c\r\npassword = \"x#y\\\"z\\\\n\\s\\q\" # c\nhost=ab#cd\n  port = '33' ; x\n\
            loose-ssl_ca = it's # c\nsocket=\"a\" \"b\"\nssl-key=\\\n;ssl-mode=x\nskip-ssl\n [mysqld] # hi\nssl-cert=q\nskip-name-resolve";
        let mut files = OptionFiles::default();
        files.parse(Path::new("my.cnf"), text.as_bytes()).unwrap();
        assert_eq!(
            [
                "user", "password", "host", "port", "ssl-ca", "socket", "ssl-key", "ssl-mode",
                "ssl-cert"
            ]
            .map(|name| files.text(name).unwrap_or("-")),
            ["a b", "x#y\"z\\n \\q", "ab", "'33' ; x", "it's # c", "a\" \"b", "\\", "-", "-"]
        );
        assert_eq!(files.flag("ssl"), Some(false));
    }
}

//! Finds the files that `path` names.

use std::collections::HashSet;

use datax_engine::{Error, Result};
use datax_job::Node;
use regex::Regex;

use crate::storage::{Entry, STAGING_PREFIX, Storage, cannot};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wildcards {
    /// `*` crosses directories, and `?` is one character or none.
    Txtfile,
    /// Hadoop's globs. As in Hive, hidden and empty files hold no rows.
    #[cfg(feature = "hadoop")]
    Hadoop,
}

pub struct Paths {
    pub key: String,
    paths: Vec<String>,
    wildcards: Wildcards,
}

#[derive(Default)]
pub struct Listing {
    pub files: Vec<Entry>,
    pub warnings: Vec<String>,
}

struct Search<'a> {
    storage: &'a dyn Storage,
    wildcards: Wildcards,
    listing: Listing,
    /// The real paths of the files found, so that no file is read twice.
    files: HashSet<String>,
    /// The directories being searched, as a link may lead back to one.
    directories: Vec<String>,
    matches: usize,
}

impl Paths {
    pub fn read(node: &Node<'_>, wildcards: Wildcards) -> Self {
        let paths = node.texts();
        if paths.is_empty() {
            node.missing("a file, a directory, or a list of them");
        }
        Self { key: node.path().to_owned(), paths, wildcards }
    }

    pub fn list(&self, storage: &dyn Storage) -> Result<Listing> {
        let mut search = Search {
            storage,
            wildcards: self.wildcards,
            listing: Listing::default(),
            files: HashSet::new(),
            directories: Vec::new(),
            matches: 0,
        };
        for path in &self.paths {
            search.matches = 0;
            search.add_path(path)?;
            if search.matches == 0 {
                search.listing.warnings.push(format!("{path} holds no file to read"));
            }
        }
        if search.files.is_empty() {
            return Err(Error::fatal(format_args!(
                "there is no file to read in {}; check the path",
                self.paths.join(", ")
            )));
        }
        Ok(search.listing)
    }
}

impl Search<'_> {
    fn add_path(&mut self, path: &str) -> Result<()> {
        let Some(wildcard) = path.find(['*', '?']) else { return self.add(self.find(path)?, None) };
        match self.wildcards {
            Wildcards::Txtfile => {
                let (directory, pattern) =
                    path.split_at(path[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
                let directory = if directory.is_empty() { "./" } else { directory };
                let pattern = pattern.replace('.', "\\.").replace('*', ".*").replace('?', ".?");
                let pattern =
                    Regex::new(&format!("(?s)^{}(?:{pattern})$", regex::escape(directory)));
                let pattern = pattern.map_err(|_| {
                    Error::fatal(format_args!(
                        "{path} is no valid pattern; write ? in place of a bracket or a plus sign"
                    ))
                })?;
                self.add(self.find(directory)?, Some(&pattern))
            }
            #[cfg(feature = "hadoop")]
            Wildcards::Hadoop => {
                self.glob(path)?.into_iter().try_for_each(|entry| self.add(entry, None))
            }
        }
    }

    #[cfg(feature = "hadoop")]
    fn glob(&mut self, path: &str) -> Result<Vec<Entry>> {
        let mut found = vec![self.find("/")?];
        for part in path.split('/').filter(|part| !part.is_empty()) {
            let glob = globset::Glob::new(part).map_err(Error::fatal)?.compile_matcher();
            let directories =
                std::mem::take(&mut found).into_iter().filter(|entry| entry.is_directory);
            for directory in directories {
                if part.contains(['*', '?', '[', '{', '\\']) {
                    found.extend(self.children(&directory, |name| glob.is_match(name))?);
                } else {
                    let path = crate::storage::join(&directory.path, part);
                    found.extend(self.storage.entry(&path).map_err(cannot("read", &path))?);
                }
            }
        }
        Ok(found)
    }

    fn find(&self, path: &str) -> Result<Entry> {
        let entry = self.storage.entry(path).map_err(cannot("read", path))?;
        entry.ok_or_else(|| Error::fatal(format_args!("{path} does not exist; check the path")))
    }

    fn add(&mut self, entry: Entry, pattern: Option<&Regex>) -> Result<()> {
        let real_path = self.storage.real_path(&entry.path).map_err(cannot("read", &entry.path))?;
        if !entry.is_directory {
            let is_skipped = entry.bytes == 0 && self.wildcards != Wildcards::Txtfile;
            if !is_skipped && pattern.is_none_or(|pattern| pattern.is_match(&entry.path)) {
                self.matches += 1;
                self.listing.files.extend(self.files.insert(real_path).then_some(entry));
            }
        } else if !self.directories.contains(&real_path) {
            self.directories.push(real_path);
            self.children(&entry, |_| true)?
                .into_iter()
                .try_for_each(|child| self.add(child, pattern))?;
            self.directories.pop();
        }
        Ok(())
    }

    fn children(
        &mut self,
        directory: &Entry,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<Entry>> {
        let mut children =
            self.storage.list(&directory.path).map_err(cannot("list", &directory.path))?;
        children.sort_by(|one, other| one.path.cmp(&other.path));
        children
            .retain(|child| is_wanted(child.name()) && !child.name().starts_with(STAGING_PREFIX));
        let is_hidden = |child: &mut Entry| {
            self.wildcards != Wildcards::Txtfile && child.name().starts_with(['.', '_'])
        };
        for hidden in children.extract_if(.., is_hidden) {
            if hidden.is_directory || hidden.bytes > 0 && !hidden.name().ends_with(".crc") {
                self.listing.warnings.push(format!(
                    "{} is left out, as its name marks it as hidden or temporary; to read it, add it to path",
                    hidden.path
                ));
            }
        }
        Ok(children)
    }
}

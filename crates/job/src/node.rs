//! A cursor into a job that knows its own path. Reading a bad value records an error and yields
//! `None`, so the caller goes on to find the other problems.

use std::fmt::Display;
use std::ops::RangeInclusive;

use crate::{Diagnostics, Json};

#[derive(Clone)]
pub struct Node<'a> {
    value: &'a Json,
    path: String,
    problems: &'a Diagnostics,
}

impl<'a> Node<'a> {
    pub fn root(value: &'a Json, problems: &'a Diagnostics) -> Self {
        Self { value, path: String::new(), problems }
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn error(&self, message: impl Display) {
        self.problems.error(&self.path, message);
    }

    pub fn warn(&self, message: impl Display) {
        self.problems.warn(&self.path, message);
    }

    pub fn advise(&self, message: impl Display) {
        self.problems.advise(&self.path, message);
    }

    /// Records the error of a failed step against this key.
    pub fn accept<T>(&self, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|error| self.error(error)).ok()
    }

    pub fn is_set(&self) -> bool {
        !matches!(self.value, Json::Null)
    }

    pub fn is_object(&self) -> bool {
        matches!(self.value, Json::Object(_))
    }

    pub fn key(&self, name: &str) -> Self {
        let found = self.members().iter().find(|(key, _)| key == name);
        let path =
            if self.path.is_empty() { name.to_owned() } else { format!("{}.{name}", self.path) };
        Self { value: found.map_or(&Json::Null, |(_, value)| value), path, problems: self.problems }
    }

    /// The object at `name`, whose keys should be among `known`.
    pub fn section(&self, name: &str, known: &[&str]) -> Self {
        let section = self.key(name);
        section.expect_keys(known);
        section
    }

    /// Requires an object, if set, and warns of each key in it that is not among `known`.
    pub fn expect_keys(&self, known: &[&str]) {
        if self.is_set() && !self.is_object() {
            self.error("must be an object; write it as {\"key\": value}");
        }
        for (key, _) in self.members().iter().filter(|(key, _)| !known.contains(&key.as_str())) {
            match nearest(key, known) {
                Some(likely) => {
                    self.key(key)
                        .warn(format_args!("unknown key, ignored; did you mean {likely}?"));
                }
                None => self.key(key).warn("unknown key, ignored"),
            }
        }
    }

    /// The items of a list. A lone value counts as a list of one.
    pub fn items(&self) -> Vec<Self> {
        let item = |(index, value)| Self {
            value,
            path: format!("{}[{index}]", self.path),
            problems: self.problems,
        };
        match self.value {
            Json::Null => Vec::new(),
            Json::List(items) => items.iter().enumerate().map(item).collect(),
            _ => vec![self.clone()],
        }
    }

    /// The non-blank items of a list, trimmed.
    pub fn texts(&self) -> Vec<String> {
        self.items().iter().filter_map(Self::trimmed).map(str::to_owned).collect()
    }

    /// The value exactly as written.
    pub fn text(&self) -> Option<&'a str> {
        match self.value {
            Json::Null => None,
            Json::Scalar(text) => Some(text),
            _ => self.accept(Err("must be a single value, not a list or an object")),
        }
    }

    /// The trimmed value; blank counts as unset.
    pub fn trimmed(&self) -> Option<&'a str> {
        self.text().map(str::trim).filter(|text| !text.is_empty())
    }

    /// Like [`Self::trimmed`], but an unset value is an error that asks for `wanted`.
    pub fn required(&self, wanted: &str) -> Option<&'a str> {
        let text = self.trimmed();
        if text.is_none() && matches!(self.value, Json::Null | Json::Scalar(_)) {
            self.missing(wanted);
        }
        text
    }

    pub fn missing(&self, wanted: &str) {
        self.error(format_args!("is missing; give {wanted}"));
    }

    pub fn integer(&self, allowed: RangeInclusive<i64>) -> Option<i64> {
        let text = self.trimmed()?;
        let wanted = match (*allowed.start(), *allowed.end()) {
            (i64::MIN, i64::MAX) => String::new(),
            (least, i64::MAX) => format!(" of at least {least}"),
            (i64::MIN, most) => format!(" of at most {most}"),
            (least, most) => format!(" from {least} to {most}"),
        };
        let number = text.parse().ok().filter(|number| allowed.contains(number));
        self.accept(number.ok_or_else(|| format!("is \"{text}\"; give a whole number{wanted}")))
    }

    pub fn at_least(&self, least: u32) -> Option<u64> {
        self.integer(least.into()..=i64::MAX).map(i64::unsigned_abs)
    }

    pub fn boolean(&self) -> Option<bool> {
        let text = self.trimmed()?;
        let flag = text.to_ascii_lowercase().parse();
        self.accept(flag.map_err(|_| format!("is \"{text}\"; give true or false")))
    }

    fn members(&self) -> &'a [(String, Json)] {
        match self.value {
            Json::Object(members) => members,
            _ => &[],
        }
    }
}

/// The known word that `written` most likely misspells.
pub fn nearest<'k>(written: &str, known: &[&'k str]) -> Option<&'k str> {
    let written = written.trim().to_lowercase();
    known
        .iter()
        .filter(|word| word.len().abs_diff(written.len()) < 8)
        .map(|&word| (strsim::damerau_levenshtein(&written, &word.to_lowercase()), word))
        .filter(|(distance, word)| *distance <= word.len().div_ceil(3))
        .min()
        .map(|(_, word)| word)
}

//! A cursor into a job that knows its own path. Reading a bad value records an error and yields
//! `None`, so the caller goes on to find the other problems.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::diagnostic::{Diagnostics, Severity};
use crate::json::Json;
use crate::near_miss::{NearMisses, meant_key};
use crate::quota::{Quota, Resource};
use crate::read_keys::ReadKeys;
use crate::secrets::mask_after;

#[derive(Clone)]
pub struct Node<'a> {
    value: &'a Json,
    path: String,
    problems: &'a Diagnostics,
    job: Arc<JobState>,
}

/// What all the nodes of one job share.
#[derive(Default)]
struct JobState {
    quota: Quota,
    read_keys: Option<ReadKeys>,
    near_misses: NearMisses,
}

impl<'a> Node<'a> {
    pub fn root(value: &'a Json, problems: &'a Diagnostics) -> Self {
        Self { value, path: String::new(), problems, job: Arc::default() }
    }

    /// A root that remembers which keys are read, for [`Self::without_unread_keys`].
    pub fn recording_root(value: &'a Json, problems: &'a Diagnostics) -> Self {
        let job = JobState { read_keys: Some(ReadKeys::default()), ..JobState::default() };
        Self { job: Arc::new(job), ..Self::root(value, problems) }
    }

    /// A copy of the value with only the keys that have been read. `left_out` gets each unread key.
    pub fn without_unread_keys(&self, left_out: &impl Fn(Self)) -> Json {
        match (self.value, &self.job.read_keys) {
            (Json::List(_), _) => {
                Json::List(self.items().map(|item| item.without_unread_keys(left_out)).collect())
            }
            (Json::Object(members), Some(read_keys)) => {
                let mut kept = Vec::new();
                for (key, value) in members {
                    let member = self.member(&printable_key(key), value);
                    match read_keys.contains(value) {
                        true => kept.push((key.clone(), member.without_unread_keys(left_out))),
                        false => left_out(member),
                    }
                }
                Json::Object(kept.into())
            }
            (other, _) => other.clone(),
        }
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

    /// Counts `amount` against the job's limit. Past it, records an error and yields `None`.
    pub fn reserve(&self, resource: Resource, amount: usize) -> Option<()> {
        self.accept(self.job.quota.reserve(resource, amount))
    }

    pub fn is_set(&self) -> bool {
        !matches!(self.value, Json::Null)
    }

    pub fn is_object(&self) -> bool {
        matches!(self.value, Json::Object(_))
    }

    pub fn key(&self, name: &str) -> Self {
        let value = self.value.member(name);
        self.job.read_keys.iter().for_each(|read_keys| read_keys.insert(value));
        self.member(name, value)
    }

    /// The object at `name`, whose keys should be among `known`.
    pub fn section(&self, name: &str, known: &[&str]) -> Self {
        let section = self.key(name);
        section.expect_keys(known);
        section
    }

    /// Requires an object, if set, and warns of each key in it that is not among `known`. A key
    /// that may be an error is left to [`Self::report_near_misses`].
    pub fn expect_keys(&self, known: &[&str]) {
        if self.is_set() && !self.is_object() {
            self.error("must be an object; write it as {\"key\": value}");
        }
        self.job.near_misses.add_home(&self.path, self.value, known);
        let unknown = self.value.members().iter().filter(|(key, _)| !known.contains(&key.as_str()));
        for (key, value) in unknown {
            let can_warn = !self.problems.is_full(Severity::Warning);
            let likely = can_warn.then(|| nearest(key, known)).flatten();
            let member = || self.member(&printable_key(key), value);
            match (meant_key((&self.path, self.value), (key, value), likely), likely) {
                (Some(meant), _) => self.job.near_misses.add_suspect(member().path, meant),
                (None, Some(likely)) => {
                    member().warn(format_args!("unknown key, ignored; did you mean {likely}?"))
                }
                (None, None) if can_warn => member().warn("unknown key, ignored"),
                (None, None) => {}
            }
        }
    }

    /// Once the whole job has been read, refuses each misspelt or misplaced key that would have mattered.
    pub fn report_near_misses(&self) {
        self.job.near_misses.report(self.problems);
    }

    /// The items of a list. A lone value counts as a list of one.
    pub fn items(&self) -> impl ExactSizeIterator<Item = Self> + use<'a> {
        let list = self.clone();
        self.value.items().iter().enumerate().map(move |(index, value)| list.item(index, value))
    }

    /// Whether [`Self::items`] yields nothing.
    pub fn is_empty(&self) -> bool {
        self.value.items().is_empty()
    }

    /// The non-blank items of a list, trimmed.
    pub fn each_text(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let list = self.clone();
        let text = move |(index, value): (usize, &'a Json)| match value {
            Json::Scalar(text) => Some(text.trim()),
            other => list.item(index, other).text(),
        };
        self.value.items().iter().enumerate().filter_map(text).filter(|text| !text.is_empty())
    }

    pub fn texts(&self) -> Vec<String> {
        self.each_text().map(str::to_owned).collect()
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

    /// The trimmed value. An unset or blank value is an error that asks for `wanted`.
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
            (min, i64::MAX) => format!(" of at least {min}"),
            (i64::MIN, max) => format!(" of at most {max}"),
            (min, max) => format!(" from {min} to {max}"),
        };
        // Some generators write every number with a fraction.
        let whole =
            text.split_once('.').filter(|(_, zeros)| zeros.bytes().all(|byte| byte == b'0'));
        let number = whole
            .map_or(text, |(whole, _)| whole)
            .parse()
            .ok()
            .filter(|number| allowed.contains(number));
        self.accept(number.ok_or_else(|| format!("is \"{text}\"; give a whole number{wanted}")))
    }

    pub fn at_least(&self, min: u32) -> Option<u64> {
        self.integer(min.into()..=i64::MAX).map(i64::unsigned_abs)
    }

    pub fn boolean(&self) -> Option<bool> {
        let text = self.trimmed()?;
        let flag = text.to_ascii_lowercase().parse();
        self.accept(flag.map_err(|_| format!("is \"{text}\"; give true or false")))
    }

    /// The choice that the value names, in upper or lower case.
    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Option<T> {
        let text = self.trimmed()?;
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
        self.accept(
            chosen
                .map(|&(_, value)| value)
                .ok_or_else(|| format!("{text} is not supported; use one of {}", names.join(", "))),
        )
    }

    /// The keys and values of an object whose keys are free.
    pub fn members(&self) -> impl Iterator<Item = (&'a str, Self)> {
        if self.is_set() && !self.is_object() {
            self.expect_keys(&[]);
        }
        self.value
            .members()
            .iter()
            .map(|(key, value)| (key.as_str(), self.member(&printable_key(key), value)))
    }

    fn item(&self, index: usize, value: &'a Json) -> Self {
        match self.value {
            Json::List(_) => self.child(format!("{}[{index}]", self.path), value),
            _ => self.clone(),
        }
    }

    fn member(&self, name: &str, value: &'a Json) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        self.child([&self.path, dot, name].concat(), value)
    }

    fn child(&self, path: String, value: &'a Json) -> Self {
        Self { value, path, problems: self.problems, job: Arc::clone(&self.job) }
    }
}

/// Masks a key, as a misplaced quote can make a key of `password=secret` or of a URL.
fn printable_key(key: &str) -> String {
    mask_after(key, |c| "=:：".contains(c))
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

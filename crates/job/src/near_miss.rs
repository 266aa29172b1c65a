//! Unknown keys that were meant as a vital key: one whose absence changes which rows arrive.
//! Whether a key is misplaced is known only when the whole job has been read, so the suspects are
//! collected first.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::diagnostic::{Diagnostics, Severity};
use crate::json::Json;

/// Each vital key with the value that changes nothing, in lower case and without blanks.
const VITAL_KEYS: [(&str, &str); 7] = [
    ("where", "1=1"),
    ("writeMode", "insert"),
    ("preSql", ""),
    ("postSql", ""),
    (ERROR_LIMIT, ""),
    ("percentage", ""),
    (RECORD, ""),
];
const ERROR_LIMIT: &str = "errorLimit";
/// A vital key only in `errorLimit`: it is also a key of `speed`, and a common word.
const RECORD: &str = "record";
const MAX_TYPOS: usize = 2;

#[derive(Default)]
pub struct NearMisses(Mutex<Found>);

#[derive(Default)]
struct Found {
    /// The paths of the objects in which each vital key takes effect.
    homes: HashMap<&'static str, Vec<String>>,
    /// Each unknown key's path, with the key that it was meant as.
    suspects: Vec<(String, &'static str)>,
}

impl NearMisses {
    /// Notes which vital keys the `object` at `path` may have.
    pub fn add_home(&self, path: &str, object: &Json, known: &[&str]) {
        for (key, _) in VITAL_KEYS.into_iter().filter(|(key, _)| known.contains(key)) {
            let takes_effect = match key {
                "where" => !has_query_sql(object),
                RECORD => path.ends_with(ERROR_LIMIT),
                _ => true,
            };
            if takes_effect {
                self.found().homes.entry(key).or_default().push(path.to_owned());
            }
        }
    }

    pub fn add_suspect(&self, path: String, meant: &'static str) {
        self.found().suspects.push((path, meant));
    }

    /// A suspect is an error if the job has a place for the key that it was meant as.
    pub fn report(&self, problems: &Diagnostics) {
        let Found { homes, suspects } = std::mem::take(&mut *self.found());
        for (path, meant) in suspects.into_iter().take_while(|_| !problems.is_full(Severity::Error))
        {
            let shared_start = |home: &&String| {
                home.bytes().zip(path.bytes()).take_while(|(one, other)| one == other).count()
            };
            let Some(home) = homes.get(meant).into_iter().flatten().max_by_key(shared_start) else {
                problems.warn(path, "unknown key, ignored");
                continue;
            };
            let is_beside = path.rsplit_once('.').is_some_and(|(parent, _)| parent == home);
            let place = if is_beside { String::new() } else { format!(", in {home}") };
            problems.error(
                path,
                format_args!(
                    "unknown key, whose value would be ignored; did you mean {meant}{place}? \
                     Correct it, or remove it"
                ),
            );
        }
    }

    fn found(&self) -> MutexGuard<'_, Found> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The vital key that the unknown `key` of the `object` at `path` stands for, if its `value` would
/// matter there. `likely` is the nearest of the keys that the object may have.
pub fn meant_key(
    (path, object): (&str, &Json),
    (key, value): (&str, &Json),
    likely: Option<&str>,
) -> Option<&'static str> {
    if has_effect(value.member(ERROR_LIMIT), "") {
        // The unknown key stands for `setting`, which is misspelt or misplaced.
        return Some(ERROR_LIMIT);
    }
    let written = bare(key);
    let (meant, idle_value) = VITAL_KEYS.into_iter().find(|&(vital, _)| match likely {
        _ if vital == RECORD && !path.ends_with(ERROR_LIMIT) => false,
        _ if key == vital => true,
        Some(likely) => likely == vital,
        // Beside the real key, `where_old` is a note.
        None if written.len() > vital.len() + MAX_TYPOS => {
            written.starts_with(&bare(vital)) && !has_effect(object.member(vital), "")
        }
        None => {
            written.len() + MAX_TYPOS >= vital.len()
                && strsim::osa_distance(&written, &bare(vital)) <= MAX_TYPOS
        }
    })?;
    let is_repeated = key != meant && value == object.member(meant);
    (has_effect(value, idle_value) && !is_repeated).then_some(meant)
}

fn bare(key: &str) -> String {
    key.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn has_effect(value: &Json, idle_value: &str) -> bool {
    match value {
        Json::Null => false,
        Json::Scalar(text) => {
            let text: String = text.split_whitespace().collect();
            !text.is_empty() && !text.eq_ignore_ascii_case(idle_value)
        }
        Json::List(items) => items.iter().any(|item| has_effect(item, idle_value)),
        Json::Object(members) => members.iter().any(|(_, value)| has_effect(value, idle_value)),
    }
}

fn has_query_sql(parameter: &Json) -> bool {
    parameter
        .member("connection")
        .items()
        .iter()
        .any(|entry| has_effect(entry.member("querySql"), ""))
}

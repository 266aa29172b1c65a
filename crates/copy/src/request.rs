//! What the command line asks of a copy.

use std::time::Duration;

use datax_engine::Result;
use datax_job::Rate;
use datax_mysql::Servers;
use serde_json::json;
use wildmatch::WildMatch;

use crate::location::Location;
use crate::rules::Rules;

/// Ledgers, watermarks and the like describe the database that holds them, and no other.
const OWN_PREFIX: &str = "_datax_rs_";

#[derive(Clone)]
pub struct Request {
    pub source: Location,
    pub target: Location,
    /// Patterns with `*` and `?`; none is all.
    pub tables: Vec<String>,
    pub exclude: Vec<String>,
    pub channels: usize,
    pub if_exists: IfExists,
    /// For `verify`.
    pub extra_rows: ExtraRows,
    pub incremental: Option<Incremental>,
    pub fire_triggers: bool,
    /// Existing tables get the indexes, foreign keys and triggers that they lack.
    pub creates_missing: bool,
    pub schema_only: bool,
    /// A loss fails the copy.
    pub is_strict: bool,
    pub copies_users: bool,
    /// The target's settings may be changed for speed.
    pub is_bulk: bool,
    pub rate: Rate,
    pub rules: Rules,
    /// False for `--dry-run`, `--emit-job` and `--sql`.
    pub will_write: bool,
    /// The target gets its triggers only at the cutover.
    pub follows: bool,
    /// The patterns have been checked once, and may match nothing by now.
    pub is_continued: bool,
}

/// What to do with a target table that has rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfExists {
    Refuse,
    Append,
    Upsert,
    Truncate,
    /// Whether or not it has rows.
    Recreate,
}

impl IfExists {
    pub fn discards_rows(self) -> bool {
        matches!(self, Self::Truncate | Self::Recreate)
    }
}

/// What becomes of the rows that only the target has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ExtraRows {
    /// A repair between two URLs deletes them, unless they are many or may be another source's.
    Report,
    Allow,
    Delete,
}

#[derive(Clone)]
pub struct Incremental {
    pub column: String,
    pub overlap: Duration,
}

impl Request {
    /// For all tables, with a copy's defaults.
    pub fn between(source: &str, target: &str) -> Result<Self> {
        Ok(Self {
            source: Location::source(source)?,
            target: Location::target(target)?,
            tables: Vec::new(),
            exclude: Vec::new(),
            channels: 4,
            if_exists: IfExists::Refuse,
            extra_rows: ExtraRows::Report,
            incremental: None,
            fire_triggers: false,
            creates_missing: false,
            schema_only: false,
            is_strict: true,
            copies_users: false,
            is_bulk: false,
            rate: Rate::default(),
            rules: Rules::default(),
            will_write: true,
            follows: false,
            is_continued: false,
        })
    }

    /// What makes two commands the same job. Ledgers store its hash, so a change needs a new
    /// ledger format.
    pub fn identity(&self) -> String {
        let column = self.incremental.as_ref().map(|incremental| incremental.column.to_lowercase());
        let source = self.source.endpoint.to_string();
        let mut parts = vec![
            json!("copy"),
            json!(source),
            json!(self.target.database),
            json!(self.tables),
            json!(self.exclude),
            json!(column),
        ];
        parts.extend((!self.rules.is_empty()).then(|| json!(self.rules)));
        json!(parts).to_string()
    }

    /// Whether the copy must find or make its tables empty, and so cannot share them with another.
    pub(crate) fn needs_tables_alone(&self) -> bool {
        self.if_exists.discards_rows()
            || self.if_exists == IfExists::Refuse && self.incremental.is_none()
    }

    /// The flag under which triggers would fire for rows that hold their effects already.
    pub(crate) fn withholds_triggers(&self) -> Option<&'static str> {
        self.follows.then_some("--follow").or(self.incremental.as_ref().map(|_| "--incremental"))
    }

    pub fn servers(&self) -> Servers {
        Servers::of(vec![self.source.endpoint.clone(), self.target.endpoint.clone()])
    }

    pub fn title(&self) -> String {
        format!("{} to {}", self.source.endpoint, self.target.endpoint)
    }

    pub fn chooses(&self, name: &str) -> bool {
        let is_wanted =
            self.tables.is_empty() || self.tables.iter().any(|pattern| matches(pattern, name));
        is_wanted && !self.excludes(name)
    }

    pub(crate) fn excludes(&self, name: &str) -> bool {
        self.exclude.iter().any(|pattern| matches(pattern, name))
    }
}

/// A pattern may be several, with commas between them.
pub fn matches(pattern: &str, name: &str) -> bool {
    pattern == name || pattern.split(',').any(|part| WildMatch::new(part.trim()).matches(name))
}

pub fn is_our_own(table: &str) -> bool {
    table.starts_with(OWN_PREFIX)
}

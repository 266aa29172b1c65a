//! What a logged statement is about, and where it names its tables.

use datax_mysql_client::sql::tokens::{ANY, Token};
use datax_mysql_client::sql::{Sql, TableReference};

const DATA_VERBS: [&str; 9] =
    ["INSERT", "UPDATE", "DELETE", "REPLACE", "LOAD", "SELECT", "DO", "CALL", "WITH"];
const HARMLESS_VERBS: [&str; 9] =
    ["GRANT", "REVOKE", "SET", "FLUSH", "ANALYZE", "OPTIMIZE", "RELEASE", "INSTALL", "UNINSTALL"];
const TABLES: [&str; 3] = ["TABLE", "TABLES", "INDEX"];
const DATABASES: [&str; 2] = ["DATABASE", "SCHEMA"];
const OBJECTS: [&str; 8] =
    ["VIEW", "TRIGGER", "FUNCTION", "PROCEDURE", "EVENT", "SEQUENCE", "PACKAGE", "LIBRARY"];
const HARMLESS_KINDS: [&str; 9] = [
    "TEMPORARY",
    "USER",
    "ROLE",
    "TABLESPACE",
    "SERVER",
    "INSTANCE",
    "LOGFILE",
    "RESOURCE",
    "REFERENCE",
];

pub enum Subject {
    /// Accounts, statistics, temporary tables and the like.
    Nothing,
    Rows,
    Tables(TableDdl),
    /// A view, routine, trigger, event or sequence.
    Object {
        is_trigger: bool,
    },
    /// The database that is named last is dropped, or replaced by an empty one.
    DroppedDatabase,
    AlteredDatabase,
    CreatedDatabase,
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Create,
    /// Also CREATE INDEX and DROP INDEX.
    Alter,
    Drop,
    Rename,
    Truncate,
    Repair,
}

pub struct TableDdl {
    pub verb: Verb,
    /// The tables whose definitions or rows it may change.
    pub changed: Vec<TableReference>,
    /// The table after LIKE.
    pub model: Option<TableReference>,
}

impl Subject {
    /// The `sql` has no version marks. A prefix `SET STATEMENT ... FOR` is taken off it.
    pub fn of(sql: &mut Sql) -> Self {
        if let Some(prefix) =
            sql.find(&["FOR"]).filter(|_| sql.matches_at(0, &["SET", "STATEMENT"]))
        {
            *sql = sql.part(prefix.end..sql.0.len());
        }
        // MariaDB's ANALYZE runs a statement too.
        if sql.matches_at(0, &["ANALYZE"]) && !sql.has_keyword(&["TABLE", "TABLES"]) {
            return Self::Rows;
        }
        let Some(verb) = sql.0.first().filter(|verb| !verb.is_any(&HARMLESS_VERBS)) else {
            return Self::Nothing;
        };
        if verb.is_any(&DATA_VERBS) {
            return Self::Rows;
        } else if verb.is("TRUNCATE") {
            let start = 1 + usize::from(sql.matches_at(1, &["TABLE"]));
            return tables(sql, Verb::Truncate, [start]);
        }
        let kinds = [&TABLES[..], &DATABASES, &OBJECTS, &HARMLESS_KINDS];
        let is_kind = |token: &Token| kinds.iter().any(|kinds| token.is_any(kinds));
        let at = sql.0.iter().position(is_kind);
        let Some(at) = at.filter(|_| verb.is_any(&["CREATE", "ALTER", "DROP", "RENAME", "REPAIR"]))
        else {
            return Self::Unknown;
        };
        let kind = &sql.0[at];
        match () {
            // It is logged in this form only without its rows, and its functions may write any table.
            () if kind.is_any(&["TABLE", "TEMPORARY"]) && sql.has_keyword(&["SELECT"]) => {
                Self::Unknown
            }
            () if kind.is("INDEX") => match sql.find(&["ON"]) {
                Some(found) => tables(sql, Verb::Alter, [found.end]),
                None => Self::Unknown,
            },
            () if kind.is_any(&TABLES) => Self::of_tables(sql, at + 1),
            () if kind.is_any(&OBJECTS) => Self::Object { is_trigger: kind.is("TRIGGER") },
            () if !kind.is_any(&DATABASES) => Self::Nothing,
            () if verb.is("ALTER") => Self::AlteredDatabase,
            () if verb.is("DROP") || sql.matches_at(1, &["OR", "REPLACE"]) => Self::DroppedDatabase,
            () => Self::CreatedDatabase,
        }
    }

    /// `first` is the place after the word TABLE.
    fn of_tables(sql: &Sql, mut first: usize) -> Self {
        for condition in [&["IF", "EXISTS"][..], &["IF", "NOT", "EXISTS"]] {
            first += if sql.matches_at(first, condition) { condition.len() } else { 0 };
        }
        let is_after =
            |at: usize, words: &[&str]| sql.0[at].depth == 0 && sql.is_keyword_at(at - 1, words);
        let with = |is_start: &dyn Fn(usize) -> bool| {
            Vec::from_iter(
                [first].into_iter().chain((first + 1..sql.0.len()).filter(|&at| is_start(at))),
            )
        };
        match sql.0[0].text.to_uppercase().as_str() {
            "CREATE" => tables(sql, Verb::Create, [first]),
            "DROP" => tables(sql, Verb::Drop, with(&|at| is_after(at, &[","]))),
            "REPAIR" => tables(sql, Verb::Repair, with(&|at| is_after(at, &[","]))),
            "RENAME" => tables(sql, Verb::Rename, with(&|at| is_after(at, &[",", "TO"]))),
            _ => {
                let is_new_name = |at: usize| {
                    is_after(at, &["RENAME"])
                        && !sql.0[at].is_any(&["TO", "AS", "=", "COLUMN", "INDEX", "KEY"])
                        || is_after(at, &["TO", "AS", "="]) && is_after(at - 1, &["RENAME"])
                };
                tables(sql, Verb::Alter, with(&|at| is_new_name(at) || is_after(at, &["TABLE"])))
            }
        }
    }
}

/// A table's name starts at each of the `starts`. Anything else there is a syntax that is not known here.
fn tables(sql: &Sql, verb: Verb, starts: impl IntoIterator<Item = usize>) -> Subject {
    let changed: Option<Vec<_>> = starts.into_iter().map(|at| sql.reference_at(at)).collect();
    // In its MSSQL mode, MariaDB takes names in brackets, which may hold anything.
    let Some(changed) = changed.filter(|_| !sql.contains(&["["])) else { return Subject::Unknown };
    let after = changed[0].at + 1;
    let like = [&["LIKE", ANY][..], &["(", "LIKE", ANY]]
        .into_iter()
        .find(|words| sql.matches_at(after, words));
    let model = like.and_then(|words| sql.reference_at(after + words.len() - 1));
    Subject::Tables(TableDdl { verb, changed, model })
}

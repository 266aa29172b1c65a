//! Finds the places where a statement names a table.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::quoting::identifier;
use super::tokens::Sql;

/// Words that may stand between a verb and its table.
const MODIFIERS: [&str; 11] = [
    "LOW_PRIORITY",
    "HIGH_PRIORITY",
    "DELAYED",
    "IGNORE",
    "QUICK",
    "INTO",
    "TABLE",
    "IF",
    "NOT",
    "EXISTS",
    "LATERAL",
];
/// After one of these words, a comma no longer leads to a table.
const LIST_ENDINGS: [&str; 18] = [
    ";",
    "WHERE",
    "SET",
    "GROUP",
    "ORDER",
    "HAVING",
    "LIMIT",
    "UNION",
    "EXCEPT",
    "INTERSECT",
    "WINDOW",
    "SELECT",
    "VALUES",
    "DUPLICATE",
    "RETURNING",
    "ADD",
    "WITH",
    "DUAL",
];

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableName {
    pub database: String,
    pub table: String,
}

#[derive(Clone)]
pub struct TableReference {
    /// The place of the table's own name among the tokens.
    pub at: usize,
    pub database: Option<String>,
    pub table: String,
}

/// What is known inside one pair of parentheses.
#[derive(Clone, Copy, Default)]
struct Scope {
    /// Elsewhere, as in `EXTRACT(YEAR FROM d)`, FROM leads to no table.
    is_query: bool,
    in_table_list: bool,
    expects_table: bool,
}

impl TableName {
    pub fn new(database: &str, table: &str) -> Self {
        Self { database: database.to_owned(), table: table.to_owned() }
    }

    pub fn quoted(&self) -> String {
        format!("{}.{}", identifier(&self.database), identifier(&self.table))
    }

    /// `db.table`, with backticks only around a part that would be ambiguous.
    pub fn dotted(&self) -> String {
        let part =
            |name: &str| if name.contains(['.', '`']) { identifier(name) } else { name.to_owned() };
        format!("{}.{}", part(&self.database), part(&self.table))
    }

    /// Reads what [`Self::dotted`] has written.
    pub fn of_dotted(text: &str) -> Self {
        let is_outside = |&at: &usize| text[..at].matches('`').count().is_multiple_of(2);
        let dot = text.match_indices('.').map(|(at, _)| at).find(is_outside);
        let (database, table) = dot.map_or(("", text), |at| (&text[..at], &text[at + 1..]));
        let part = |name: &str| match name.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'))
        {
            Some(quoted) => quoted.replace("``", "`"),
            None => name.to_owned(),
        };
        Self { database: part(database), table: part(table) }
    }

    /// The table's name as a statement gives it in a session whose database is `current`.
    pub fn quoted_in(&self, current: &str) -> String {
        if self.database == current { identifier(&self.table) } else { self.quoted() }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.table)
    }
}

impl TableReference {
    pub fn in_database(&self, current: &str) -> TableName {
        TableName::new(self.database.as_deref().unwrap_or(current), &self.table)
    }
}

impl Sql {
    /// The tables that the SQL names. The list may also hold a variable after INTO, or a WITH query's name.
    pub fn table_references(&self) -> Vec<TableReference> {
        let (mut found, mut outer) = (Vec::new(), Vec::new());
        let mut scope = Scope { is_query: true, ..Scope::default() };
        for (at, token) in self.0.iter().enumerate() {
            if token.is("(") {
                let is_nested_join = std::mem::take(&mut scope.expects_table);
                outer.push(scope);
                scope = Scope {
                    is_query: is_nested_join,
                    in_table_list: is_nested_join,
                    expects_table: is_nested_join,
                };
            } else if token.is(")") {
                scope = outer.pop().unwrap_or(scope);
            } else if self.is_keyword_at(at, &LIST_ENDINGS) {
                scope =
                    Scope { is_query: scope.is_query || token.is("SELECT"), ..Scope::default() };
            } else if scope.expects_table && !token.is_any(&MODIFIERS) && !token.is("TABLES") {
                scope.expects_table = false;
                found.extend(self.reference_at(at));
            } else if self.leads_to_table(at, scope) {
                (scope.in_table_list, scope.expects_table) = (true, true);
            }
        }
        found
    }

    /// The tables that its statements insert into, update or delete from, and those that they join.
    pub fn written_tables(&self) -> Vec<TableReference> {
        let mut tables = Vec::new();
        for statement in self.statements() {
            let is_verb = |&at: &usize| {
                statement.is_keyword_at(at, &["INSERT", "REPLACE", "UPDATE", "DELETE"])
                    && !statement.matches_at(at + 1, &["("])
            };
            let Some(verb) = (0..statement.0.len()).find(is_verb) else { continue };
            let is_end =
                |&at: &usize| statement.is_keyword_at(at, &["SET", "SELECT", "VALUES", "WHERE"]);
            let end = (verb..statement.0.len()).find(is_end).unwrap_or(statement.0.len());
            tables.extend(statement.part(verb..end).table_references());
        }
        tables
    }

    /// Every name that may be that of a stored procedure or function which it calls.
    pub fn called_routines(&self) -> Vec<TableReference> {
        let is_called = |(start, name): &(usize, TableReference)| {
            let follows = |word| *start > 0 && self.0[start - 1].is(word);
            follows("CALL") || !follows(".") && self.matches_at(name.at + 1, &["("])
        };
        let names = (0..self.0.len()).filter_map(|at| Some((at, self.reference_at(at)?)));
        names.filter(is_called).map(|(_, name)| name).collect()
    }

    /// The name, perhaps qualified, that starts there.
    pub fn reference_at(&self, at: usize) -> Option<TableReference> {
        let name = |at: usize| self.0.get(at).filter(|token| token.may_be_name());
        let first = name(at)?.name();
        Some(match self.matches_at(at + 1, &["."]) {
            true => {
                TableReference { at: at + 2, database: Some(first), table: name(at + 2)?.name() }
            }
            false => TableReference { at, database: None, table: first },
        })
    }

    fn leads_to_table(&self, at: usize, scope: Scope) -> bool {
        let is = |words: &[&str]| self.is_keyword_at(at, words);
        let follows = |words: &[&str]| at > 0 && self.0[at - 1].is_any(words);
        let is_function = self.matches_at(at + 1, &["("]);
        is(&["JOIN", "INTO", "TABLE", "REFERENCES"])
            || is(&["FROM"]) && scope.is_query
            || is(&[",", "STRAIGHT_JOIN", "TO"]) && scope.in_table_list
            || is(&["USING"]) && scope.in_table_list && !is_function
            || is(&["TABLES"]) && follows(&["LOCK", "DROP", "RENAME"])
            || is(&["ON"])
                && follows(&["INSERT", "UPDATE", "DELETE"])
                && at > 1
                && self.is_trigger_time(at - 2)
            || is(&["INSERT", "REPLACE", "UPDATE", "TRUNCATE"])
                && !is_function
                && !follows(&["KEY", "FOR", "ON", "OR", "BEFORE", "AFTER"])
    }

    fn is_trigger_time(&self, at: usize) -> bool {
        self.is_keyword_at(at, &["BEFORE", "AFTER"])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_are_told_from_columns() {
        for (text, expected) in [
            (
                "select a, b from d.t x, `u` join (v, w) on x.a = v.a, z where a in (1, 2)",
                "d.t .u .v .w .z",
            ),
            (
                "select extract(year from t.d), replace(a, b, c) from (select 1 from t) s, u",
                ".t .u",
            ),
            (
                "insert ignore into t (a, b) select a, b from u on duplicate key update a = 1, b = 2",
                ".t .u",
            ),
            ("update low_priority t, u set a = 1, b = (select max(c) from v)", ".t .u .v"),
            (
                "drop table if exists t, d.u; truncate v; rename table a to b, c to d",
                ".t d.u .v .a .b .c .d",
            ),
            ("create trigger x after update on t for each row delete from u where a = 1", ".t .u"),
        ] {
            let found = Sql::scan(text).table_references();
            let names: Vec<_> = found.iter().map(|name| name.in_database("").to_string()).collect();
            assert_eq!(names.join(" "), expected, "{text}");
        }
    }
}

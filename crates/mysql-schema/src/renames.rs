//! Has views, routines and triggers follow tables to their new names.

use std::collections::{BTreeMap, HashSet};

use datax_mysql_client::NameCase;
use datax_mysql_client::sql::{Sql, identifier};

use crate::object::Object;
use crate::relocation::{ends_subquery, is_qualifier};

pub struct Renames<'a> {
    /// Each old name with the new.
    pub names: &'a BTreeMap<String, String>,
    /// The tables' database, and whether it is the object's own.
    pub database: &'a str,
    pub is_current: bool,
    pub case: &'a NameCase,
}

impl Renames<'_> {
    pub fn apply_to_object(&self, object: &mut Object) {
        self.apply(&mut object.sql);
    }

    /// An alias that is spelt as a renamed table is renamed too, so that `name.column` keeps its meaning.
    fn apply(&self, sql: &mut Sql) {
        let tables: HashSet<_> = sql.table_references().iter().map(|table| table.at).collect();
        let is_same =
            |at: usize, name: &str| self.case.fold(&sql.0[at].name()) == self.case.fold(name);
        let names_table = |at: usize| {
            if at >= 2 && sql.0[at - 1].is(".") {
                return is_same(at - 2, self.database)
                    && (tables.contains(&at) || is_qualifier(sql, at));
            }
            let is_database = is_qualifier(sql, at)
                && (tables.contains(&(at + 2))
                    || sql.matches_at(at + 3, &["."])
                    || sql.matches_at(at + 3, &["("]));
            let before = at.saturating_sub(1 + usize::from(at > 0 && sql.0[at - 1].is("AS")));
            let is_alias =
                tables.contains(&before) || ends_subquery(sql, before) && is_in_from(sql, before);
            let is_variable = at > 0 && sql.0[at - 1].is("@")
                || at > 1 && sql.0[at - 1].is("INTO") && !is_insert(sql, at - 1);
            self.is_current
                && !is_database
                && !is_variable
                && (tables.contains(&at)
                    || is_qualifier(sql, at)
                    || is_alias
                    || is_listed_without_from(sql, at)
                    || sql.matches_at(at + 1, &["AS", "("]))
        };
        let new_name =
            |at: usize| Some((at, self.names.iter().find(|(old, _)| is_same(at, old))?.1));
        let changes: Vec<_> = (0..sql.0.len())
            .filter(|&at| sql.0[at].may_be_name())
            .filter_map(new_name)
            .filter(|&(at, _)| names_table(at))
            .collect();
        for (at, name) in changes {
            sql.replace(at..at + 1, &identifier(name));
        }
    }
}

/// Whether a table is named with no FROM, as after `DESCRIBE` and `CREATE TABLE t LIKE`, or in the lists of
/// `DELETE a, b` and `FOR UPDATE OF a, b`.
fn is_listed_without_from(sql: &Sql, mut at: usize) -> bool {
    let before = |at: usize, distance: usize, words: &[&str]| {
        at >= distance && sql.0[at - distance].is_any(words)
    };
    if before(at, 1, &["DESCRIBE", "EXPLAIN"])
        || before(at, 1, &["LIKE"]) && before(at, 3, &["TABLE", "EXISTS"])
    {
        return true;
    }
    while at >= 2 && before(at, 1, &[","]) {
        at -= 2;
    }
    before(at, 1, &["DELETE"]) || before(at, 1, &["OF"]) && before(at, 2, &["UPDATE", "SHARE"])
}

/// Whether the subquery that ends there is a table, and not a value.
fn is_in_from(sql: &Sql, end: usize) -> bool {
    let mut before = sql.0[..end].iter().rev().filter(|token| token.depth <= sql.0[end].depth);
    before
        .find(|token| token.is_any(&["SELECT", "FROM", "JOIN"]))
        .is_some_and(|token| !token.is("SELECT"))
}

/// Elsewhere, INTO leads to a variable.
fn is_insert(sql: &Sql, into: usize) -> bool {
    sql.0[into - 1].is_any(&[
        "INSERT",
        "REPLACE",
        "IGNORE",
        "DELAYED",
        "LOW_PRIORITY",
        "HIGH_PRIORITY",
    ])
}

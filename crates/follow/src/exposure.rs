//! Where the source's DDL may have put masked values.

use std::collections::BTreeSet;

use datax_mysql_client::sql::Sql;
use datax_mysql_client::sql::tokens::{ANY, Token};

use crate::state::State;

/// In [`State::exposed`], the tables that are not followed yet. Each may be a followed one, renamed.
pub const NEW_TABLES: &str = "";

impl State {
    /// The masked or exposed columns of all tables.
    pub fn sensitive_columns(&self) -> impl Iterator<Item = &String> {
        let masked = self.masks.values().flat_map(|masks| masks.columns.keys());
        masked.chain(self.exposed.values().flatten())
    }

    /// Notes where a `statement` on these followed `tables` may have put masked values.
    pub fn trace_masks(&mut self, tables: &BTreeSet<String>, statement: &[u8]) {
        if self.masks.is_empty() {
            return;
        }
        let sql = Sql::scan(&String::from_utf8_lossy(statement));
        let renames_table = sql
            .find_all(&["RENAME", ANY])
            .any(|found| !sql.0[found.end - 1].is_any(&["COLUMN", "INDEX", "KEY"]));
        let takes_other_rows = tables.is_empty()
            || renames_table
            || sql.has(&["EXCHANGE", "PARTITION"])
            || sql.matches_at(0, &["CREATE"]) && !sql.has(&["INDEX", ANY, "ON"]);
        let taken: Vec<_> =
            self.sensitive_columns().filter(|_| takes_other_rows).cloned().collect();
        let filled: Vec<_> = renamed_columns(&sql).chain(computed_columns(&sql)).collect();
        let new_tables = tables.is_empty().then_some(NEW_TABLES);
        for table in tables.iter().map(String::as_str).chain(new_tables) {
            let exposed = self.exposed.entry(table.to_owned()).or_default();
            exposed.extend(taken.iter().cloned());
            let masks = self.masks.get(table);
            while let Some((column, _)) = filled.iter().find(|(column, inputs)| {
                let is_masked = |input: &String| {
                    exposed.contains(input) || masks.is_some_and(|masks| masks.get(input).is_some())
                };
                !exposed.contains(column) && inputs.iter().any(is_masked)
            }) {
                exposed.insert(column.clone());
            }
        }
    }
}

/// A column, and the names that its values may come from, all in lower case.
type Filled = (String, Vec<String>);

fn renamed_columns(sql: &Sql) -> impl Iterator<Item = Filled> {
    sql.find_all(&["RENAME", "COLUMN"]).chain(sql.find_all(&["CHANGE"])).filter_map(|found| {
        let words = Vec::from_iter(
            sql.0[found.end..]
                .iter()
                .filter(|token| !token.is_any(&["COLUMN", "IF", "EXISTS", "TO"])),
        );
        // A column may be qualified by its table.
        let is_column =
            |at: &usize| !words[*at].is(".") && words.get(at + 1).is_none_or(|next| !next.is("."));
        let mut names =
            (0..words.len()).filter(is_column).map(|at| words[at].name().to_lowercase());
        let old = names.next()?;
        Some((names.next()?, vec![old]))
    })
}

/// The columns that a statement generates, or gives a default.
fn computed_columns(sql: &Sql) -> impl Iterator<Item = Filled> {
    sql.find_all(&["AS", "("]).chain(sql.find_all(&["DEFAULT"])).filter_map(|found| {
        let depth = sql.0[found.start].depth;
        let is_outside = |token: &Token, words: &[&str]| {
            token.depth < depth || token.depth == depth && token.is_any(words)
        };
        let lead = (sql.0[..found.start].iter())
            .rposition(|token| is_outside(token, &[",", "ADD", "MODIFY", "CHANGE", "ALTER"]))?;
        let is_name = |&at: &usize| {
            !sql.0[at].is_any(&["COLUMN", "IF", "NOT", "EXISTS", "."])
                && !sql.matches_at(at + 1, &["."])
        };
        let mut names = (lead + 1..found.start).filter(is_name).map(|at| &sql.0[at]);
        let column = names.nth(usize::from(sql.0[lead].is("CHANGE")))?.name().to_lowercase();
        // MariaDB needs no parentheses around a default.
        let endings = [",", "AFTER", "CHECK", "COMMENT", "REFERENCES", "PARTITION"];
        let expression = (sql.0[found.start + 1..].iter())
            .take_while(|token| !is_outside(token, &endings))
            .filter(|token| token.may_be_name());
        Some((column, expression.map(|token| token.name().to_lowercase()).collect()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_is_traced_however_the_statement_spells_it() {
        for clause in [
            "CHANGE IF EXISTS email old TEXT",
            "CHANGE COLUMN d.t.email t.old TEXT",
            "RENAME COLUMN email TO old",
            "ADD t.old TEXT AS (email)",
        ] {
            let sql = Sql::scan(&format!("ALTER TABLE t {clause}"));
            let filled = renamed_columns(&sql).chain(computed_columns(&sql));
            assert_eq!(
                Vec::from_iter(filled),
                [("old".to_owned(), vec!["email".to_owned()])],
                "{clause}"
            );
        }
    }
}

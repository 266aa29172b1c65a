//! What a logged statement may have done to the followed database.

use std::collections::BTreeSet;

use datax_binlog::{LoggedDatabase, Statement};
use datax_database::TableMap;
use datax_mysql_client::is_state_table;
use datax_mysql_client::sql::Sql;

use crate::state::State;

const DATA_VERBS: [&str; 9] =
    ["INSERT", "UPDATE", "DELETE", "REPLACE", "LOAD", "SELECT", "DO", "CALL", "WITH"];
const SCHEMA_VERBS: [&str; 6] = ["CREATE", "ALTER", "DROP", "RENAME", "TRUNCATE", "REPAIR"];
const OBJECTS: [&str; 5] = ["VIEW", "TRIGGER", "FUNCTION", "PROCEDURE", "EVENT"];
const OTHER_KINDS: [&str; 9] =
    ["TABLE", "TABLES", "INDEX", "DATABASE", "SCHEMA", "TEMPORARY", "USER", "ROLE", "TABLESPACE"];

#[derive(Debug, PartialEq, Eq)]
pub enum Impact {
    None,
    /// A schema change, with the followed tables whose definitions or rows it may have changed.
    Schema(BTreeSet<String>),
    DropsDatabase,
    /// The statement changes rows that are not logged. It names a followed table, or only the database, or
    /// neither.
    FollowedRows,
    NearbyRows,
    DistantRows,
}

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub source: &'a LoggedDatabase,
    pub map: &'a TableMap,
    pub state: &'a State,
}

impl Scope<'_> {
    /// The target's name for a table of the source, if its rows are to be followed.
    pub fn name_for(&self, logged: &str) -> Option<String> {
        let name = self.state.rules.target_name(logged)?;
        (self.state.followed.contains_key(name) || self.map.chooses(logged))
            .then(|| name.to_owned())
    }

    pub fn chooses(&self, logged: &str) -> bool {
        self.name_for(logged).is_some()
    }

    /// Every reading of the text counts. A server runs a version comment or skips it, and it logs the
    /// statements that it has rewritten in UTF-8, whatever the session's charset.
    pub fn impact(&self, statement: &Statement) -> Impact {
        let has_escapes = statement.has_backslash_escapes();
        let texts =
            statement.decoded_text().into_iter().chain([String::from_utf8_lossy(&statement.text)]);
        let readings = texts.flat_map(|text| {
            let (mut bare, mut is_in_comment) =
                (Sql::parse_with(text.as_bytes(), has_escapes), false);
            bare.0.retain(|token| {
                is_in_comment ^= token.is_version_mark();
                !is_in_comment && !token.is_version_mark()
            });
            [Sql::scan_with(&text, has_escapes), bare]
        });
        readings.map(|sql| self.impact_of(sql, statement)).fold(Impact::None, |one, other| {
            match (one, other) {
                (Impact::Schema(one), Impact::Schema(other)) => Impact::Schema(&one | &other),
                (Impact::None | Impact::DistantRows, impact) if impact != Impact::None => impact,
                (impact, _) => impact,
            }
        })
    }

    fn impact_of(&self, mut sql: Sql, statement: &Statement) -> Impact {
        if let Some(prefix) =
            sql.find(&["FOR"]).filter(|_| sql.matches_at(0, &["SET", "STATEMENT"]))
        {
            sql = sql.part(prefix.end..sql.0.len());
        }
        // In a charset other than UTF-8, only ASCII names can be recognised.
        let is_garbled = str::from_utf8(&statement.text).is_err();
        let is_named = |written: &str, name: &str| {
            self.source.is_same_name(written, name)
                || is_garbled && !written.is_ascii() && !name.is_ascii()
        };
        let is_here = self.source.is_database(&statement.database);
        let names = sql.names();
        let is_near = is_here || names.iter().any(|name| is_named(name, &self.source.database));
        let followed = |names: &[String]| -> BTreeSet<_> {
            self.state
                .followed
                .keys()
                .filter(|table| {
                    names.iter().any(|name| is_named(name, self.state.rules.source_name(table)))
                })
                .cloned()
                .collect()
        };
        if sql.is_keyword_at(0, &DATA_VERBS) {
            return match is_near {
                true if names.iter().any(|name| is_state_table(name)) => Impact::None,
                true if followed(&names).is_empty() => Impact::NearbyRows,
                true => Impact::FollowedRows,
                // Hosted servers log their own heartbeats as statements.
                false if is_all_in_system_schema(&sql, statement) => Impact::None,
                false => Impact::DistantRows,
            };
        } else if !is_near || !sql.is_keyword_at(0, &SCHEMA_VERBS) {
            return Impact::None;
        }
        let kind = sql
            .0
            .iter()
            .find(|token| token.is_any(&OBJECTS) || token.is_any(&OTHER_KINDS))
            .filter(|_| !sql.0[0].is("TRUNCATE"));
        let verb = sql.0[0].text.to_uppercase();
        let leads: &[&str] = match (
            verb.as_str(),
            kind.map_or("TABLE".to_owned(), |kind| kind.text.to_uppercase()).as_str(),
        ) {
            (_, kind) if OBJECTS.contains(&kind) => return Impact::Schema(BTreeSet::new()),
            ("DROP", "DATABASE" | "SCHEMA")
                if names.last().is_some_and(|name| is_named(name, &self.source.database)) =>
            {
                return Impact::DropsDatabase;
            }
            (_, "INDEX") => &["ON"],
            ("CREATE", "TABLE") => &["TABLE", "EXISTS"],
            ("ALTER", "TABLE") => &["TABLE", "EXISTS", "RENAME", "TO", "AS"],
            (_, "TABLE" | "TABLES") => &["TABLE", "TABLES", "EXISTS", "TRUNCATE", "TO", ","],
            _ => return Impact::None,
        };
        let table_at = |at: usize| match sql.matches_at(at + 1, &["."]) {
            true => {
                sql.0.get(at + 2).filter(|_| is_named(&sql.0[at].name(), &self.source.database))
            }
            false => sql
                .0
                .get(at)
                .filter(|token| is_here && token.may_be_name() && !token.is_any(&["IF", "TABLE"])),
        };
        let places =
            (1..sql.0.len()).filter(|&at| sql.0[at].depth == 0 && sql.0[at - 1].is_any(leads));
        let tables: Vec<_> = places.filter_map(table_at).map(|token| token.name()).collect();
        match followed(&tables) {
            named
                if named.is_empty()
                    && !is_garbled
                    && !tables.iter().any(|table| {
                        self.chooses(table)
                            || self.source.ignores_case && self.chooses(&table.to_lowercase())
                    }) =>
            {
                Impact::None
            }
            named => Impact::Schema(named),
        }
    }
}

fn is_all_in_system_schema(sql: &Sql, statement: &Statement) -> bool {
    let tables = sql.table_references();
    !tables.is_empty()
        && tables
            .iter()
            .all(|table| table.database.as_ref().unwrap_or(&statement.database) == "mysql")
}

#[cfg(test)]
mod tests {
    use datax_database::Location;

    use super::*;

    /// The statement's impact on a follower of `shop`, whose tables are `t` and `表`.
    fn impact(statement: Statement) -> Impact {
        let endpoint = Location::source("mysql://u@127.0.0.1/shop").unwrap().endpoint;
        let source = LoggedDatabase { endpoint, database: "shop".to_owned(), ignores_case: false };
        let followed = ["t", "表"].map(|table| (table.to_owned(), None)).into();
        let state = State { followed, ..State::default() };
        Scope { source: &source, map: &TableMap::between([]), state: &state }.impact(&statement)
    }

    fn statement(database: &str, text: &[u8]) -> Statement {
        Statement { database: database.to_owned(), text: text.to_vec(), ..Statement::default() }
    }

    fn schema(tables: &[&str]) -> Impact {
        Impact::Schema(tables.iter().map(|&table| table.to_owned()).collect())
    }

    #[test]
    fn a_statement_is_placed_by_the_tables_that_it_names() {
        for (database, text, expected) in [
            ("shop", "ALTER TABLE t ADD c INT", schema(&["t"])),
            ("other", "ALTER TABLE t ADD c INT", Impact::None),
            ("other", "RENAME TABLE x TO y, shop.t TO z", schema(&["t"])),
            ("shop", "DROP TABLE /*!99999 x, */ t", schema(&["t"])),
            ("shop", "CREATE VIEW v AS SELECT * FROM t", schema(&[])),
            ("shop", "GRANT SELECT ON t TO someone", Impact::None),
            ("other", "DROP DATABASE shop", Impact::DropsDatabase),
            ("other", "DELETE FROM shop.t", Impact::FollowedRows),
            ("shop", "CALL refill()", Impact::NearbyRows),
            ("other", "DELETE FROM t", Impact::DistantRows),
        ] {
            assert_eq!(impact(statement(database, text.as_bytes())), expected, "{text}");
        }
    }

    #[test]
    fn a_statement_is_read_with_its_sessions_settings() {
        let charset = Some("gbk".to_owned());
        let truncate = Statement { charset, ..statement("shop", b"TRUNCATE \xb1\xed") };
        assert_eq!(impact(truncate), schema(&["表"]));
        let update = statement("other", br"UPDATE x SET a = '\', b = (SELECT b FROM shop.t)");
        assert_eq!(impact(Statement { sql_mode: 1 << 20, ..update }), Impact::FollowedRows);
    }
}

//! What a logged statement may have done to the followed database.

use std::collections::BTreeSet;

use datax_binlog::{LoggedDatabase, Statement};
use datax_database::TableMap;
use datax_mysql_client::is_state_table;
use datax_mysql_client::sql::{Sql, TableName, TableReference};

use crate::ddl::Subject;
use crate::state::State;

/// The least comes first.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Impact {
    None,
    /// The statement changes rows that are not logged, or is not understood. It is about another database.
    Distant,
    /// DDL on a view, routine, trigger, event or sequence.
    Object {
        is_trigger: bool,
    },
    AltersDatabase,
    /// DDL on these chosen tables, by the target's names. Some may not be followed yet.
    Tables(BTreeSet<String>),
    /// The statement changes rows that are not logged, and names the database, but no followed table.
    NearbyRows,
    /// The statement is not understood, and may be about the database.
    Unplaced,
    /// The statement changes rows of a followed table, and they are not logged.
    FollowedRows,
    DropsDatabase,
}

impl Impact {
    pub fn is_change(&self) -> bool {
        *self > Self::Distant
    }

    pub fn is_change_of_tables(&self) -> bool {
        *self > Self::AltersDatabase
    }
}

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub source: &'a LoggedDatabase,
    pub map: &'a TableMap,
    pub state: &'a State,
}

impl Scope<'_> {
    /// The map's name for a table that the source has logged. `None` if it is in another database.
    pub fn source_name(&self, logged: &TableName) -> Option<TableName> {
        match self.map.is_server() {
            true => {
                let is_chosen = self.map.target_database(&logged.database).is_some();
                (is_chosen && !self.map.is_displaced_database(&logged.database))
                    .then(|| logged.clone())
            }
            false => {
                self.source.is_database(&logged.database).then(|| self.map.in_source(&logged.table))
            }
        }
    }

    /// The key of the target's table that takes a table of the source, if its rows are to be followed.
    pub fn name_for(&self, logged: &TableName) -> Option<String> {
        let source = self.source_name(logged).filter(|source| !self.map.is_displaced(source))?;
        let name = self.map.key(&self.map.target_name(&source)?);
        let is_followed = self.state.followed.contains_key(&name) && !self.map.is_shard(&source);
        (is_followed || self.map.chooses(&source)).then_some(name)
    }

    pub fn chooses(&self, logged: &TableName) -> bool {
        self.name_for(logged).is_some()
    }

    /// The name under which the source keeps a table that a statement has spelt in this way.
    pub fn stored_name(&self, written: TableName) -> TableName {
        if !self.source.ignores_case {
            return written;
        }
        let is_same = |one: &str, other: &str| self.source.is_same_name(one, other);
        let mut followed = self.state.sources(self.map);
        followed
            .find(|name| {
                is_same(&name.table, &written.table) && is_same(&name.database, &written.database)
            })
            .unwrap_or_else(|| {
                let database =
                    self.state.databases.keys().find(|name| is_same(name, &written.database));
                TableName {
                    database: database.cloned().unwrap_or(written.database.to_lowercase()),
                    table: written.table.to_lowercase(),
                }
            })
    }

    /// The map's name for a table that a statement names, while that `database` is the current one.
    pub fn resolve(&self, table: &TableReference, database: &str) -> Option<TableName> {
        self.source_name(&self.stored_name(table.in_database(database)))
    }

    /// [`Self::name_for`] a table that the `statement` names.
    pub fn name_in_session(&self, table: &TableReference, statement: &Statement) -> Option<String> {
        self.name_for(&self.resolve(table, &statement.database)?)
    }

    /// Whether a `name` in the `statement` is in a followed database.
    fn is_here(&self, name: &TableReference, statement: &Statement) -> bool {
        self.resolve(name, &statement.database).is_some()
    }

    /// The source's databases that may hold followed tables.
    fn known_databases(&self) -> BTreeSet<&str> {
        match self.map.is_server() {
            true => self.state.databases.keys().map(String::as_str).collect(),
            false => [self.source.database.as_str()].into(),
        }
    }

    /// Every reading of the text counts. A server runs a version comment or skips it, and it logs the
    /// statements that it has rewritten in UTF-8, whatever the session's charset.
    pub fn impact(&self, statement: &Statement) -> Impact {
        let has_escapes = statement.has_backslash_escapes();
        let (decoded, as_utf8) =
            (statement.decoded_text(), String::from_utf8_lossy(&statement.text));
        let is_second = match &decoded {
            Some(decoded) => *decoded != as_utf8 && str::from_utf8(&statement.text).is_ok(),
            None => true,
        };
        let is_garbled = decoded.is_none() && !statement.text.is_ascii();
        let impacts = decoded.into_iter().chain(is_second.then_some(as_utf8)).flat_map(|text| {
            let (mut bare, mut is_in_comment) =
                (Sql::parse_with(text.as_bytes(), has_escapes), false);
            let has_comments = bare.0.iter().any(|token| token.is_version_mark());
            bare.0.retain(|token| {
                is_in_comment ^= token.is_version_mark();
                !is_in_comment && !token.is_version_mark()
            });
            let bare = self.impact_of(bare, statement, is_garbled);
            if !has_comments {
                return [bare, Impact::None];
            }
            // Without its comments, a statement may be a mere stump, which no server has run.
            let whole = self.impact_of(Sql::scan_with(&text, has_escapes), statement, is_garbled);
            [if bare == Impact::Unplaced { Impact::None } else { bare }, whole]
        });
        impacts.fold(Impact::None, |one, other| match (one, other) {
            (Impact::Tables(one), Impact::Tables(other)) => Impact::Tables(&one | &other),
            (one, other) => one.max(other),
        })
    }

    /// If the text `is_garbled`, only its ASCII names can be recognised.
    fn impact_of(&self, mut sql: Sql, statement: &Statement, is_garbled: bool) -> Impact {
        let subject = Subject::of(&mut sql);
        let is_named = |written: &str, name: &str| {
            self.source.is_same_name(written, name)
                || is_garbled && !written.is_ascii() && !name.is_ascii()
        };
        let (names, databases) = (sql.names(), self.known_databases());
        let is_database_named =
            databases.iter().any(|database| names.iter().any(|name| is_named(name, database)));
        let is_chosen = |database: &str| {
            !database.is_empty()
                && self.source_name(&self.stored_name(TableName::new(database, ""))).is_some()
        };
        let is_near = is_database_named || is_chosen(&statement.database);
        match subject {
            Subject::Rows if is_near && !self.writes_only_elsewhere(&sql, statement) => {
                let mut followed = self.state.sources(self.map);
                match () {
                    () if names.iter().any(|name| is_state_table(name)) => Impact::None,
                    () if followed
                        .any(|table| names.iter().any(|name| is_named(name, &table.table))) =>
                    {
                        Impact::FollowedRows
                    }
                    () => Impact::NearbyRows,
                }
            }
            // Hosted servers log their own heartbeats as statements.
            Subject::Rows if is_all_in_system_schema(&sql, statement) => Impact::None,
            Subject::Unknown
                if is_near
                    || databases.iter().any(|database| {
                        sql.to_string().to_lowercase().contains(&database.to_lowercase())
                    }) =>
            {
                Impact::Unplaced
            }
            Subject::Rows | Subject::Unknown => Impact::Distant,
            Subject::Nothing => Impact::None,
            Subject::CreatedDatabase if !self.map.is_server() => Impact::None,
            // It may be about a database that is new.
            _ if !(is_near || self.map.is_server() && names.iter().any(|name| is_chosen(name))) => {
                Impact::None
            }
            Subject::CreatedDatabase => Impact::AltersDatabase,
            Subject::Object { is_trigger } => Impact::Object { is_trigger },
            Subject::AlteredDatabase => Impact::AltersDatabase,
            Subject::DroppedDatabase if sql.contains(&["["]) => Impact::Unplaced,
            Subject::DroppedDatabase if self.map.is_server() => {
                let is_in_it = |source: &TableName| {
                    names.last().is_some_and(|name| is_named(name, &source.database))
                };
                let gone =
                    self.state.followed.keys().filter(|table| {
                        self.state.sources_of(table, self.map).iter().any(is_in_it)
                    });
                Some(BTreeSet::from_iter(gone.cloned()))
                    .filter(|tables| !tables.is_empty())
                    .map_or(Impact::AltersDatabase, Impact::Tables)
            }
            Subject::DroppedDatabase if is_database_named => Impact::DropsDatabase,
            Subject::DroppedDatabase => Impact::None,
            Subject::Tables(_) if is_garbled && names.iter().any(|name| !name.is_ascii()) => {
                Impact::Unplaced
            }
            Subject::Tables(ddl) => {
                let chosen =
                    ddl.changed.iter().filter_map(|table| self.name_in_session(table, statement));
                Some(BTreeSet::from_iter(chosen))
                    .filter(|tables| !tables.is_empty())
                    .map_or(Impact::None, Impact::Tables)
            }
        }
    }

    /// Whether it only reads the database, as a checksum tool does. A stored function could write to it.
    fn writes_only_elsewhere(&self, sql: &Sql, statement: &Statement) -> bool {
        let is_here = |name: &TableReference| self.is_here(name, statement);
        let is_stored = |called: &TableReference| {
            let name = |known: &String| {
                Some(self.map.in_target(known.strip_prefix("function ")?).table.to_lowercase())
            };
            called.database.is_some()
                || self
                    .state
                    .objects
                    .iter()
                    .any(|known| name(known) == Some(called.table.to_lowercase()))
        };
        let written = sql.written_tables();
        !written.is_empty()
            && sql.to_string().is_ascii()
            && !written.iter().any(is_here)
            && !sql.called_routines().iter().any(|called| is_here(called) && is_stored(called))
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
        let source = LoggedDatabase {
            endpoint,
            database: "shop".to_owned(),
            ignores_case: false,
            server: String::new(),
            is_mariadb: false,
            marks_doubles: true,
            collations: Default::default(),
            retention: None,
        };
        let followed = ["t", "表"].map(|table| (table.to_owned(), None)).into();
        let state = State { followed, ..State::default() };
        Scope {
            source: &source,
            map: &TableMap::between(Some(["shop".to_owned(), "copy".to_owned()])),
            state: &state,
        }
        .impact(&statement)
    }

    fn statement(database: &str, text: &[u8]) -> Statement {
        let (database, text, charset) =
            (database.to_owned(), text.to_vec(), Some("utf8mb4".to_owned()));
        Statement { database, text, charset, ..Statement::default() }
    }

    fn schema(tables: &[&str]) -> Impact {
        Impact::Tables(tables.iter().map(|&table| table.to_owned()).collect())
    }

    #[test]
    fn a_statement_is_placed_by_the_tables_that_it_names() {
        for (database, text, expected) in [
            ("shop", "ALTER TABLE t ADD c INT", schema(&["t"])),
            ("other", "ALTER TABLE t ADD c INT", Impact::None),
            ("other", "RENAME TABLE x TO y, shop.t TO z", schema(&["t"])),
            ("shop", "ALTER TABLE t RENAME COLUMN a TO b, RENAME u", schema(&["t", "u"])),
            ("shop", "ALTER TABLE t EXCHANGE PARTITION p WITH TABLE u", schema(&["t", "u"])),
            ("shop", "CREATE TABLE u SELECT f()", Impact::Unplaced),
            ("shop", "TRUNCATE [t]", Impact::Unplaced),
            ("other", "PURGE shop.t", Impact::Unplaced),
            ("other", "CREATE OR REPLACE DATABASE shop", Impact::DropsDatabase),
            ("shop", "ALTER DATABASE COLLATE utf8mb4_bin", Impact::AltersDatabase),
            ("shop", "REPLACE INTO tools.sums (n) SELECT COUNT(*) FROM t", Impact::Distant),
            ("shop", "REPLACE INTO tools.sums SELECT shop.f(1) FROM t", Impact::FollowedRows),
            ("shop", "DROP TABLE /*!99999 x, */ t", schema(&["t", "x"])),
            ("shop", "CREATE VIEW v AS SELECT * FROM t", Impact::Object { is_trigger: false }),
            (
                "shop",
                "CREATE /*!50003 TRIGGER x AFTER DELETE ON t FOR EACH ROW DO 1 */",
                Impact::Object { is_trigger: true },
            ),
            ("shop", "ANALYZE DELETE FROM t", Impact::FollowedRows),
            ("shop", "GRANT SELECT ON t TO someone", Impact::None),
            ("other", "DROP DATABASE shop", Impact::DropsDatabase),
            ("other", "DELETE FROM shop.t", Impact::FollowedRows),
            ("shop", "CALL refill()", Impact::NearbyRows),
            ("other", "DELETE FROM t", Impact::Distant),
        ] {
            assert_eq!(impact(statement(database, text.as_bytes())), expected, "{text}");
        }
    }

    #[test]
    fn a_statement_is_read_with_its_sessions_settings() {
        let charset = Some("gbk".to_owned());
        let truncate = Statement { charset, ..statement("shop", b"TRUNCATE \xb1\xed") };
        assert_eq!(impact(truncate), schema(&["表"]));
        let update = statement("other", br"UPDATE x SET a = '\', b = shop.f(t)");
        assert_eq!(impact(Statement { sql_mode: 1 << 20, ..update }), Impact::FollowedRows);
    }
}

//! A statement of the source's, rewritten for the target and the rules.

use datax_binlog::Statement;
use datax_mysql_client::sql::tokens::{ANY, Kind};
use datax_mysql_client::sql::{Sql, TableName, TableReference, identifier};
use datax_mysql_schema::{Dialect, Translator};

use super::subject::{Subject, TableDdl, Verb};
use crate::impact::Scope;

/// These lead to files, or to the default of the database.
const UNPORTABLE: [&[&str]; 9] = [
    &["DATA", "DIRECTORY"],
    &["INDEX", "DIRECTORY"],
    &["DISCARD", "TABLESPACE"],
    &["IMPORT", "TABLESPACE"],
    &["DISCARD", "PARTITION"],
    &["IMPORT", "PARTITION"],
    &["CHARACTER", "SET", "DEFAULT"],
    &["CHARSET", "DEFAULT"],
    &["COLLATE", "DEFAULT"],
];

pub struct Translated {
    pub verb: Verb,
    pub sql: Sql,
    /// The target's names for the tables that it may change, and for the one after LIKE.
    pub tables: Vec<String>,
    pub model: Option<String>,
    /// Whether the source may have read it in another way: its strings, or a setting in its prefix.
    pub is_doubtful: bool,
}

impl Translated {
    /// Fails with why the target is not to run it.
    pub fn new(
        statement: &Statement,
        scope: Scope<'_>,
        translator: Translator<'_>,
    ) -> Result<Self, &'static str> {
        let text = statement.decoded_text().ok_or("is in a charset that is not read here")?;
        let is_converted = text.as_bytes() != statement.text;
        let mut sql = as_read(&text, statement, translator.from);
        let has_prefix = sql.matches_at(0, &["SET"])
            && sql.find(&["FOR"]).is_some_and(|found| {
                sql.part(0..found.start).has_keyword(&["sql_mode", "time_zone", "timestamp"])
            });
        let ddl = match Subject::of(&mut sql) {
            Subject::Tables(ddl) => ddl,
            Subject::DroppedDatabase => return Err("drops its database"),
            _ => return Err("is not understood"),
        };
        let mut sources = ddl
            .changed
            .iter()
            .chain(&ddl.model)
            .filter_map(|table| scope.resolve(table, &statement.database));
        if sources.any(|source| scope.map.is_shard(&source)) {
            return Err("concerns only one of its shards");
        }
        let verb = ddl.verb;
        if statement.has_failed || statement.uses_temporary_table && verb != Verb::Drop {
            return Err("has failed, or may name a temporary table");
        } else if is_converted
            && matches!(verb, Verb::Create | Verb::Drop)
            && str::from_utf8(&statement.text).is_ok()
        {
            // A server logs such a statement in UTF-8 if it has rewritten it.
            return Err("can be read in two charsets");
        } else if verb == Verb::Repair || !is_portable(&sql) {
            return Err("depends on the source's files, engines or defaults");
        }
        let is_doubtful = has_prefix
            || is_converted
                && sql.0.iter().any(|token| token.kind == Kind::Text && !token.text.is_ascii());
        let mut translated = Self { verb, sql, tables: Vec::new(), model: None, is_doubtful };
        translated.rename_tables(&ddl, statement, scope)?;
        translated.check_masks(scope)?;
        translated.drop_hints();
        translated.add_collation(scope)?;
        translator.statement(&mut translated.sql);
        Ok(translated)
    }

    fn rename_tables(
        &mut self,
        ddl: &TableDdl,
        statement: &Statement,
        scope: Scope<'_>,
    ) -> Result<(), &'static str> {
        let name = |table: &TableReference| scope.name_in_session(table, statement);
        let quote = |table: TableName| {
            if scope.map.is_server() { table.quoted() } else { identifier(&table.table) }
        };
        if self.verb == Verb::Drop {
            let followed = ddl.changed.iter().filter_map(name);
            self.tables = followed.filter(|name| scope.state.followed.contains_key(name)).collect();
            let names =
                Vec::from_iter(self.tables.iter().map(|name| quote(scope.map.in_target(name))));
            self.sql = Sql::scan(&format!("DROP TABLE IF EXISTS {}", names.join(", ")));
            return Ok(());
        }
        let followed = |table| name(table).ok_or("also names a table that is not followed");
        self.tables = ddl.changed.iter().map(followed).collect::<Result<_, _>>()?;
        self.model = ddl.model.as_ref().map(followed).transpose()?;
        let names =
            self.tables.iter().chain(&self.model).map(|name| quote(scope.map.in_target(name)));
        let mut edits = Vec::from_iter(ddl.changed.iter().chain(&ddl.model).cloned().zip(names));
        let (mut foreign, child) = (0, ddl.changed[0].in_database(&statement.database));
        for parent in
            self.sql.find_all(&["REFERENCES"]).filter_map(|found| self.sql.reference_at(found.end))
        {
            match scope.resolve(&parent, &child.database) {
                Some(source) if scope.map.origin_column(&source).is_some() => {
                    return Err("refers to a table with an origin column");
                }
                Some(source) => {
                    edits.extend(scope.map.target_name(&source).map(|name| (parent, quote(name))))
                }
                None => foreign += 1,
            }
        }
        let expected = foreign + if scope.map.is_server() { edits.len() } else { 0 };
        edits.sort_by_key(|(table, _)| std::cmp::Reverse(table.at));
        for (table, name) in edits {
            let start = table.at - if table.database.is_some() { 2 } else { 0 };
            self.sql.replace(start..table.at + 1, &name);
        }
        // Any other qualified name could lead out of the target's databases.
        let is_name = |at: usize| !self.sql.0[at].text.starts_with(|c: char| c.is_ascii_digit());
        let qualified = self
            .sql
            .find_all(&[ANY, ".", ANY])
            .filter(|found| is_name(found.start) && is_name(found.end - 1));
        if qualified.count() > expected { Err("names an object by its database") } else { Ok(()) }
    }

    /// Masks are worked out from the source's definitions, which only a resync reads.
    fn check_masks(&self, scope: Scope<'_>) -> Result<(), &'static str> {
        let (state, names) = (scope.state, self.sql.names());
        if !state.rules.has_masks() || matches!(self.verb, Verb::Drop | Verb::Truncate) {
            return Ok(());
        }
        let is_sensitive = |name: &String| {
            state.sensitive_columns().any(|column| *column == name.to_lowercase())
                || self.tables.iter().any(|table| {
                    state
                        .sources_of(table, scope.map)
                        .iter()
                        .any(|source| state.rules.would_mask(scope.map.named(source), name))
                })
        };
        let has_masks = self.tables.iter().any(|table| state.masks.contains_key(table));
        match self.verb != Verb::Alter
            || self.tables.len() > 1
            || names.iter().any(is_sensitive)
            || has_masks && self.sql.has_keyword(&["CONVERT", "PARTITION"])
        {
            true => Err("could move masked values"),
            false => Ok(()),
        }
    }

    /// The target chooses its own way to run it, and commits it at once.
    fn drop_hints(&mut self) {
        let sql = &mut self.sql;
        while sql.0.pop_if(|token| token.is(";")).is_some() {}
        sql.swap(&["START", "TRANSACTION"], "");
        let hints =
            [("ALGORITHM", &["INSTANT", "INPLACE", "NOCOPY"][..]), ("LOCK", &["NONE", "SHARED"])];
        for (hint, values) in hints {
            for found in Vec::from_iter(sql.find_all(&[hint])) {
                let at = found.end + usize::from(sql.matches_at(found.end, &["="]));
                if sql.is_keyword_at(at, values) {
                    sql.replace(at..at + 1, "DEFAULT");
                }
            }
        }
    }

    /// A new table takes the default of the source's database, which need not be the target's.
    fn add_collation(&mut self, scope: Scope<'_>) -> Result<(), &'static str> {
        let sql = &mut self.sql;
        let is_named =
            sql.has(&["CHARSET"]) || sql.has(&["CHARACTER", "SET"]) || sql.has(&["COLLATE"]);
        if self.verb != Verb::Create || self.model.is_some() || is_named {
            return Ok(());
        }
        let source = scope.map.source_of(&scope.map.in_target(&self.tables[0]));
        let known = scope
            .state
            .databases
            .get(&source.database)
            .and_then(Option::as_ref)
            .filter(|_| !scope.state.has_new_collation);
        let (collation, items) =
            known.zip(sql.parentheses(0)).ok_or("takes a collation that is not known")?;
        sql.replace(items.end..items.end, &format!("COLLATE {}", identifier(collation)));
        Ok(())
    }
}

/// The tokens that the source has read, without comments: another server might read those.
fn as_read(text: &str, statement: &Statement, source: &Dialect) -> Sql {
    let (mut sql, mut is_skipped) =
        (Sql::parse_with(text.as_bytes(), statement.has_backslash_escapes()), false);
    let mut follows_mark = false;
    sql.0.retain_mut(|token| {
        if token.is_version_mark() {
            (is_skipped, follows_mark) = (source.skips(token), true);
            return false;
        }
        if !token.gap.is_empty() | std::mem::take(&mut follows_mark) {
            token.gap = " ".to_owned();
        }
        !is_skipped
    });
    sql
}

fn is_portable(sql: &Sql) -> bool {
    let has_other_engine = sql.find_all(&["ENGINE"]).any(|found| {
        let has_sign = sql.matches_at(found.end, &["="]);
        let engine = sql.0.get(found.end + usize::from(has_sign));
        (has_sign || sql.0[found.start].depth == 0)
            && engine.is_some_and(|engine| !engine.name().eq_ignore_ascii_case("innodb"))
    });
    let mut sql = sql.clone();
    sql.0.retain(|token| !token.is("="));
    !has_other_engine
        && sql.statements().count() == 1
        && !UNPORTABLE.iter().any(|words| sql.contains(words))
}

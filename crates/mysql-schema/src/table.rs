//! A table as `SHOW CREATE TABLE` prints it: columns, keys and constraints, then options.

use std::ops::Range;

use datax_mysql_client::sql::tokens::{ANY, Kind, Token};
use datax_mysql_client::sql::{Sql, TableName, identifier};
use datax_mysql_client::{Connection, DbError, DbResult};
use serde::{Deserialize, Serialize};

use crate::clauses::clauses;
use crate::literal::Literal;

const TEXT_TYPES: [&str; 8] =
    ["char", "varchar", "tinytext", "text", "mediumtext", "longtext", "enum", "set"];
const SEQUENCE_FUNCTIONS: [&str; 3] = ["nextval", "lastval", "setval"];

#[derive(Clone, Serialize, Deserialize)]
pub struct TableDefinition {
    pub items: Vec<Item>,
    pub(crate) options: Sql,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Item {
    pub kind: ItemKind,
    /// The item's name; empty for the primary key.
    pub name: String,
    pub(crate) sql: Sql,
    /// The positions of an ENUM's or a SET's members whose true text the server has not told.
    pub(crate) unknown_members: Vec<usize>,
    /// What else may differ from the truth.
    pub(crate) doubt: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ItemKind {
    Column,
    PrimaryKey,
    UniqueKey,
    Key,
    ForeignKey,
    Check,
    /// A full-text, spatial or vector index, or a period.
    Other,
}

/// What a foreign key refers to.
pub struct Reference {
    /// `None` is the table's own.
    pub database: Option<String>,
    pub table: String,
    pub columns: Vec<String>,
    /// Whether the server then changes the rows that refer to it.
    pub acts_on_delete: bool,
    pub acts_on_update: bool,
}

impl Reference {
    /// The parent, for a key of the `child`.
    pub fn parent_of(&self, child: &TableName) -> TableName {
        TableName::new(self.database.as_ref().unwrap_or(&child.database), &self.table)
    }
}

impl TableDefinition {
    /// Parses the `text` of SHOW CREATE TABLE, which [`Self::fetch`] then corrects.
    pub(crate) async fn of_printed(conn: &mut Connection, text: &[u8]) -> DbResult<Self> {
        let unreadable = || DbError::Other("its definition cannot be read".to_owned());
        let mut table = Self::parse(text).ok_or_else(unreadable)?;
        if conn.is_mariadb() && table.items.iter().any(|item| item.sql.calls(&SEQUENCE_FUNCTIONS)) {
            let database = conn.database().await?;
            table.items.iter_mut().for_each(|item| item.unqualify_sequences(&database));
        }
        Ok(table)
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        let sql = Sql::parse(text);
        let body = sql.parentheses(0)?;
        let options = sql.part(body.end..sql.0.len());
        let items = sql.list(body).into_iter().map(Item::new).collect::<Option<_>>()?;
        Some(Self { items, options })
    }

    /// The CREATE TABLE for `table`, which is quoted.
    pub fn statement(&self, table: &str) -> String {
        let items: Vec<_> = self.items.iter().map(|item| item.sql.to_string()).collect();
        format!("CREATE TABLE {table} (\n  {}\n) {}", items.join(",\n  "), self.options)
    }

    pub fn of_kind(&self, kind: ItemKind) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(move |item| item.kind == kind)
    }

    pub fn column(&self, name: &str) -> Option<&Item> {
        self.of_kind(ItemKind::Column).find(|item| item.name.to_lowercase() == name.to_lowercase())
    }

    /// The columns that hold values of their own, invisible ones too.
    pub fn stored_columns(&self) -> Vec<String> {
        let stored = self.of_kind(ItemKind::Column).filter(|column| !column.is_generated());
        stored.map(|column| column.name.clone()).collect()
    }

    /// The columns that a generated one is made of.
    pub fn inputs_of(&self, column: &str) -> Vec<String> {
        let names = self
            .column(column)
            .iter()
            .flat_map(|item| item.sql.0.iter().skip(1))
            // MySQL 5.7 keeps the names unquoted if the table was made with sql_quote_show_create off.
            .filter(|token| token.kind == Kind::Name || token.kind == Kind::Word && token.depth > 0)
            .map(Token::name)
            .collect::<Vec<_>>();
        names.into_iter().filter(|name| self.column(name).is_some()).collect()
    }

    /// Whether the table or one of its columns has a check.
    pub fn has_checks(&self) -> bool {
        self.items.iter().any(|item| item.sql.has(&["CHECK", "("]))
    }

    /// The engine's name, in lower case.
    pub fn engine(&self) -> String {
        self.options
            .after(&["ENGINE", "="])
            .map(|token| token.text.to_lowercase())
            .unwrap_or_default()
    }

    pub fn counter(&self) -> Option<u64> {
        self.options.after(&["AUTO_INCREMENT", "="])?.text.parse().ok()
    }

    /// Says whether it had any.
    pub fn drop_partitions(&mut self) -> bool {
        self.options.0.drain(self.partitioning_start()..).count() > 0
    }

    /// Whether another release could put a row into another partition: by its own hash, or collation.
    pub fn has_unportable_partitions(&self) -> bool {
        let partitioning = &self.options.0[self.partitioning_start()..];
        let is_text = |name: String| self.column(&name).is_some_and(Item::is_text);
        partitioning.iter().any(|token| token.is("KEY") || is_text(token.name()))
    }

    /// The position among the options, or their end.
    pub(crate) fn partitioning_start(&self) -> usize {
        let Some(found) = self.options.find(&["PARTITION", "BY"]) else {
            return self.options.0.len();
        };
        let is_in_comment =
            found.start > 0 && self.options.0[found.start - 1].text.starts_with("/*!");
        found.start - usize::from(is_in_comment)
    }

    /// Takes the partitioning out of its version comments, so that any piece of it can be cut.
    pub(crate) fn unmark_partitioning(&mut self) {
        let partitioning = self.options.0.split_off(self.partitioning_start());
        self.options.0.extend(partitioning.into_iter().filter(|token| !token.is_version_mark()));
    }

    /// The default for its columns.
    pub(crate) fn charset(&self) -> Option<String> {
        self.options.after(&["CHARSET", "="]).map(Token::name)
    }

    /// `None` unless the column holds strings.
    pub(crate) fn charset_of(&self, column: &Item) -> Option<String> {
        let kind = column.type_name();
        if kind.ends_with("binary") || kind.ends_with("blob") {
            return Some("binary".to_owned());
        }
        let own = column.sql.after(&["CHARACTER", "SET"]).map(Token::name);
        column.is_text().then(|| own.or_else(|| self.charset())).flatten()
    }

    /// `None` is the default of the column's charset.
    pub(crate) fn spelt_collation(&self, column: &Item) -> Option<String> {
        let inherited = self
            .options
            .after(&["COLLATE", "="])
            .filter(|_| !column.sql.has(&["CHARACTER", "SET"]));
        column.sql.after(&["COLLATE"]).or(inherited).map(Token::name)
    }

    /// The collation of a text column, as far as the definition spells it out.
    pub fn collation_of(&self, column: &Item) -> Option<String> {
        let is_text = ["char", "varchar"].contains(&column.type_name().as_str());
        let own = column.sql.after(&["COLLATE"]).or(column.sql.after(&["CHARACTER", "SET"]));
        let inherited =
            || self.options.after(&["COLLATE", "="]).or(self.options.after(&["CHARSET", "="]));
        own.or_else(inherited)
            .filter(|_| is_text)
            .map(|token| token.text.replace("utf8mb3", "utf8"))
    }

    /// Takes out all that a table can hold its rows without. Gives each part's name, and the
    /// clause of ALTER TABLE that puts it back.
    pub fn strip(&mut self) -> Vec<(String, String)> {
        let (whole, mut parts) = (self.clone(), Vec::new());
        self.items.retain_mut(|item| {
            if let Some(default) = item.take_computed_default() {
                let clause = format!("ALTER COLUMN {} SET {default}", identifier(&item.name));
                parts.push((format!("the default of {}", item.name), clause));
            }
            let stays = matches!(item.kind, ItemKind::Column | ItemKind::PrimaryKey)
                || whole.counts_on(item);
            if !stays {
                parts.push((item.label(), item.addition()));
            }
            stays
        });
        parts
    }
}

impl Item {
    pub(crate) fn new(sql: Sql) -> Option<Self> {
        let first = sql.0.first()?;
        let kind = match first.text.as_str() {
            _ if first.kind == Kind::Name => ItemKind::Column,
            "PRIMARY" => ItemKind::PrimaryKey,
            "UNIQUE" => ItemKind::UniqueKey,
            "KEY" => ItemKind::Key,
            "CONSTRAINT" if sql.has(&["FOREIGN", "KEY"]) => ItemKind::ForeignKey,
            "CONSTRAINT" => ItemKind::Check,
            _ => ItemKind::Other,
        };
        let name = sql.0.iter().find(|token| token.kind == Kind::Name && token.depth == 0);
        let name = name.map(Token::name).unwrap_or_default();
        Some(Self { kind, name, sql, unknown_members: Vec::new(), doubt: None })
    }

    /// The item as messages name it.
    pub fn label(&self) -> String {
        let kind = match self.kind {
            ItemKind::PrimaryKey => return "primary key".to_owned(),
            ItemKind::Column => "column",
            ItemKind::ForeignKey => "foreign key",
            ItemKind::Check => "check",
            ItemKind::UniqueKey => "unique index",
            _ => "index",
        };
        format!("{kind} {}", self.name)
    }

    /// The clause of ALTER TABLE that adds the item.
    pub fn addition(&self) -> String {
        format!("ADD {}", self.sql)
    }

    /// A column's, in lower case.
    pub fn type_name(&self) -> String {
        self.sql.0.get(1).map(|token| token.text.to_lowercase()).unwrap_or_default()
    }

    pub(crate) fn is_text(&self) -> bool {
        TEXT_TYPES.contains(&self.type_name().as_str())
    }

    /// The tokens of a column's default value, unless that is NULL.
    pub(crate) fn default(&self) -> Option<Range<usize>> {
        let start = self
            .sql
            .find(&["DEFAULT"])
            .filter(|found| !self.sql.matches_at(found.end, &["NULL"]))?
            .start;
        clauses(&self.sql, start..self.sql.0.len()).first().map(|clause| start + 1..clause.end)
    }

    /// An ENUM's or a SET's parentheses.
    fn member_list(&self) -> Range<usize> {
        let has_members =
            self.kind == ItemKind::Column && ["enum", "set"].contains(&self.type_name().as_str());
        has_members.then(|| self.sql.parentheses(0)).flatten().unwrap_or_default()
    }

    pub(crate) fn member_literals(&self) -> Vec<Literal> {
        Literal::all(&self.sql.part(0..self.member_list().end)).into_iter().rev().collect()
    }

    pub(crate) fn is_in_expression(&self, literal: &Literal) -> bool {
        self.sql.0[literal.range.start].depth > 0 && literal.range.start >= self.member_list().end
    }

    pub fn is_generated(&self) -> bool {
        self.sql.has(&["GENERATED", "ALWAYS"])
    }

    /// A key's columns; `None` if it has an expression.
    pub fn columns(&self) -> Option<Vec<String>> {
        let is_key = !matches!(self.kind, ItemKind::Column | ItemKind::Check);
        names(&self.sql, 0).filter(|_| is_key)
    }

    pub fn reference(&self) -> Option<Reference> {
        let at = self.sql.find(&["REFERENCES"])?.end;
        let first = self.sql.0.get(at)?.name();
        let (database, table) = match self.sql.matches_at(at + 1, &["."]) {
            true => (Some(first), self.sql.0.get(at + 2)?.name()),
            false => (None, first),
        };
        let acts_on =
            |event| ["CASCADE", "SET"].iter().any(|action| self.sql.has(&["ON", event, action]));
        Some(Reference {
            database,
            table,
            columns: names(&self.sql, at)?,
            acts_on_delete: acts_on("DELETE"),
            acts_on_update: acts_on("UPDATE"),
        })
    }

    /// Points a foreign key at the `parent`. `database` holds the key's own table.
    pub fn redirect(&mut self, parent: &TableName, database: &str) {
        let Some(start) = self.sql.find(&["REFERENCES"]).map(|found| found.end) else { return };
        if let Some(old) = self.sql.reference_at(start) {
            self.sql.replace(start..old.at + 1, &parent.quoted_in(database));
        }
    }

    /// MariaDB prints a sequence with its database, which in a copy would be the source.
    fn unqualify_sequences(&mut self, database: &str) {
        for found in self.sql.find_all(&[ANY, "(", ANY, "."]).collect::<Vec<_>>().into_iter().rev()
        {
            if self.sql.0[found.start].is_any(&SEQUENCE_FUNCTIONS)
                && self.sql.0[found.start + 2].name() == database
            {
                self.sql.replace(found.start + 2..found.end, "");
            }
        }
    }

    pub(crate) fn take_computed_default(&mut self) -> Option<Sql> {
        let start = self.sql.find(&["DEFAULT", "("])?.start;
        let clause = start..self.sql.parentheses(start)?.end;
        let default = self.sql.part(clause.clone());
        self.sql.replace(clause, "");
        Some(default)
    }
}

/// The names in the first parentheses at or after `from`.
fn names(sql: &Sql, from: usize) -> Option<Vec<String>> {
    let name =
        |part: &Sql| part.0.first().filter(|token| token.kind == Kind::Name).map(Token::name);
    sql.list(sql.parentheses(from)?).iter().map(name).collect()
}

//! Rewrites a definition for the target, and notes each change that a user could feel.

use std::ops::Range;

use datax_mysql_client::sql::tokens::{ANY, Kind, Token};
use datax_mysql_client::sql::{Sql, identifier};

use crate::clauses::{clauses, unmarked};
use crate::collation::substitute;
use crate::dialect::Dialect;
use crate::expression_strings;
use crate::literal::Literal;
use crate::notes::Notes;
use crate::parts::is_felt;
use crate::table::{Item, ItemKind, TableDefinition};

/// MariaDB's own types, and the text that holds each.
const TEXT_FOR_TYPE: [(&str, &str); 3] =
    [("uuid", "char(36)"), ("inet4", "varchar(15)"), ("inet6", "varchar(45)")];
/// Table options that name files of the source's machine.
const FILE_OPTIONS: [&str; 3] = ["DATA", "INDEX", "TABLESPACE"];
/// Options of only MySQL or only MariaDB, which need no trial.
const OF_ONE_FAMILY: [&str; 6] =
    ["COLUMN_FORMAT", "STORAGE", "COMPRESSION", "ENCRYPTION", "PAGE_CHECKSUM", "TRANSACTIONAL"];

#[derive(Clone, Copy)]
pub struct Translator<'a> {
    pub from: &'a Dialect,
    pub to: &'a Dialect,
    pub notes: &'a Notes,
}

impl Translator<'_> {
    pub fn table(&self, name: &str, source: &TableDefinition) -> TableDefinition {
        let mut table = source.clone();
        for (column, doubt) in source.doubts() {
            self.notes.add_loss(format!("{name}.{column}"), doubt);
        }
        if self.from.is_mariadb && !self.to.is_mariadb {
            move_checks_of_several_columns(&mut table);
        }
        table.items.retain_mut(|item| {
            let subject = format!("{name}.{}", item.name);
            self.collations(&mut item.sql, &subject);
            match item.kind {
                ItemKind::Column => self.column(item, &subject),
                ItemKind::Other if item.sql.matches_at(0, &["PERIOD"]) && !self.to.is_mariadb => {
                    self.notes.add_loss(name, format!("{} is left out", item.sql));
                    return false;
                }
                ItemKind::Check => return self.check(item, &subject),
                _ => self.index(&mut item.sql, &subject),
            }
            true
        });
        self.collations(&mut table.options, name);
        self.options(&mut table, name);
        let columns = table.clone();
        for item in &mut table.items {
            match (self.from.is_mariadb, self.to.is_mariadb) {
                (false, true) => expression_strings::for_mariadb(item, &columns),
                (true, false) => expression_strings::from_mariadb(item, &columns),
                _ => {}
            }
            if item.kind != ItemKind::Check {
                let (subject, end) = (format!("{name}.{}", item.name), item.sql.0.len());
                self.leave_out(&mut item.sql, 2..end, &subject);
            }
        }
        let has_primary_key = table.of_kind(ItemKind::PrimaryKey).next().is_some();
        if self.to.generates_primary_keys && !has_primary_key && table.engine() == "innodb" {
            self.notes.add(name, "gains the invisible primary key my_row_id, as the login may not turn sql_generate_invisible_primary_key off");
        }
        table
    }

    /// The target's name for a collation; the same name if it has no such charset.
    pub fn collation(&self, name: &str, subject: &str) -> String {
        let Some(found) = substitute(name, &self.to.collations) else { return name.to_owned() };
        if let Some(difference) = found.difference {
            self.notes.add(subject, format!("{name} becomes {}, {difference}", found.name));
        }
        found.name
    }

    /// Gives a statement of the source's the collations that it has meant there.
    pub fn statement(&self, sql: &mut Sql) {
        let mut openings =
            Vec::from_iter(sql.find_all(&["CHARACTER", "SET"]).chain(sql.find_all(&["CHARSET"])));
        openings.sort_by_key(|found| std::cmp::Reverse(found.start));
        for found in openings {
            let at = found.end + usize::from(sql.matches_at(found.end, &["="]));
            let Some(charset) = sql.0.get(at) else { continue };
            let name = charset.name().to_lowercase();
            let default = |dialect: &Dialect| dialect.default_collations.get(&name).cloned();
            let is_inside = |token: &&Token| token.depth >= charset.depth && !token.is(",");
            let (before, after) = sql.0.split_at(at);
            let mut clause =
                before.iter().rev().take_while(is_inside).chain(after.iter().take_while(is_inside));
            if let Some(own) =
                default(self.from).filter(|own| Some(own) != default(self.to).as_ref())
                && !clause.any(|token| token.is_any(&["COLLATE", "BINARY"]))
            {
                sql.replace(at + 1..at + 1, &format!("COLLATE {own}"));
            }
        }
        self.named_collations(sql, "");
    }

    pub(crate) fn collations(&self, sql: &mut Sql, subject: &str) {
        // Servers differ in the collation that a bare charset stands for.
        for (opening, collate) in
            [(&["CHARACTER", "SET"][..], "COLLATE "), (&["CHARSET", "="], "COLLATE=")]
        {
            if let Some(at) = sql.find(opening).map(|found| found.end)
                && let Some(default) = sql
                    .0
                    .get(at)
                    .and_then(|charset| self.from.default_collations.get(&charset.text))
                && self.to.default_collations.get(&sql.0[at].text) != Some(default)
                && !sql.has(&["COLLATE"])
            {
                sql.replace(at + 1..at + 1, &format!("{collate}{default}"));
            }
        }
        self.named_collations(sql, subject);
    }

    pub(crate) fn named_collations(&self, sql: &mut Sql, subject: &str) {
        for found in sql.find_all(&["COLLATE"]).collect::<Vec<_>>() {
            let at = found.end + usize::from(sql.matches_at(found.end, &["="]));
            if let Some(token) = sql.0.get_mut(at)
                && self.from.collations.contains(&token.name().to_lowercase())
            {
                // Older servers take the bare word for a keyword.
                token.text = match self.collation(&token.name().to_lowercase(), subject) {
                    name if name == "binary" => identifier(&name),
                    name => name,
                };
            }
        }
    }

    fn column(&self, column: &mut Item, subject: &str) {
        column.number_unknown_members();
        self.default(column);
        let (to, kind, is_generated) = (self.to, column.type_name(), column.is_generated());
        let (sql, note) = (&mut column.sql, |remark: &str| self.notes.add(subject, remark));
        let lose = |remark: &str| self.notes.add_loss(subject, remark);
        let needs_value = sql.has(&["NOT", "NULL"])
            && !(sql.has(&["DEFAULT"]) || sql.has(&["AUTO_INCREMENT"]) || is_generated);
        if to.implies_timestamp_defaults
            && kind == "timestamp"
            && needs_value
            && let Some(end) = sql.find(&["NOT", "NULL"]).map(|found| found.end)
        {
            // With no default of its own, it would gain ON UPDATE CURRENT_TIMESTAMP too.
            let digits =
                sql.parentheses(0).filter(|found| found.start == 2).map(|found| sql.part(found));
            sql.replace(
                end..end,
                &format!("DEFAULT CURRENT_TIMESTAMP{}", digits.unwrap_or_default()),
            );
            note(
                "gains DEFAULT CURRENT_TIMESTAMP, as the login may not turn explicit_defaults_for_timestamp on",
            );
        }
        let can_hide = to.is_mysql_from((8, 0, 23)) || to.is_mariadb && !needs_value;
        if to.is_mariadb {
            sql.swap(&["/*!80023", "INVISIBLE", "*/"], "INVISIBLE");
        }
        if !can_hide
            && (sql.swap(&["/*!80023", "INVISIBLE", "*/"], "") || sql.swap(&["INVISIBLE"], ""))
        {
            note("becomes a visible column, as the target cannot hide it");
        }
        if !to.is_mysql_from((8, 0, 3)) && sql.swap(&["/*!80003", "SRID", ANY, "*/"], "") {
            lose("the target does not hold the column to its SRID; the values keep theirs");
        }
        if !to.is_mysql_from((8, 0, 14)) && sql.swap(&["NOT", "SECONDARY"], "") {
            note("NOT SECONDARY is left out");
        }
        if kind == "vector"
            && !to.is_mysql_from((9, 0, 0))
            && !to.is_mariadb_from((11, 7, 0))
            && let Some(dimensions) = sql.0.get(3).and_then(|token| token.text.parse::<u32>().ok())
        {
            sql.replace(1..5, &format!("varbinary({})", 4 * dimensions));
            note("VECTOR becomes VARBINARY, with the same bytes");
        }
        if kind == "geomcollection" && !to.is_mysql_from((8, 0, 11)) {
            sql.replace(1..2, "geometrycollection");
        }
        if to.is_mariadb && !self.from.is_mariadb {
            if is_generated && sql.swap(&["NOT", "NULL"], "") {
                lose("loses NOT NULL, which MariaDB does not allow on a generated column");
            }
            if kind == "json" {
                note("JSON is LONGTEXT with a check in MariaDB");
            }
        } else if self.from.is_mariadb && !to.is_mariadb {
            if let Some((_, text)) = TEXT_FOR_TYPE.iter().find(|(own, _)| *own == kind) {
                sql.replace(1..2, text);
                note(&format!("{kind} becomes {text}"));
            }
            if ["START", "END"].iter().any(|end| {
                sql.swap(
                    &["GENERATED", "ALWAYS", "AS", "ROW", end],
                    "NOT NULL DEFAULT CURRENT_TIMESTAMP(6)",
                )
            }) {
                note("becomes an ordinary column, as the target has no system versioning");
            }
            if sql.swap(&["/*M!100301", "COMPRESSED", "*/"], "") {
                note("is no longer compressed");
            }
            if sql.has(&["CHECK"]) && !to.is_mysql_from((8, 0, 16)) {
                lose("the target does not enforce checks");
            }
        }
    }

    /// MySQL 8 wants parentheses around an expression, and around any default of a TEXT or BLOB.
    /// Older releases take no parentheses.
    fn default(&self, column: &mut Item) {
        let Some(range) = column.default().filter(|_| !self.to.is_mariadb) else { return };
        let (kind, mut value) = (column.type_name(), column.sql.part(range.clone()));
        let is_bracketed = value.parentheses(0) == Some(0..value.0.len());
        if is_bracketed {
            value = value.part(1..value.0.len() - 1);
        }
        let is_large = kind.ends_with("text") || kind.ends_with("blob") || kind == "json";
        let literal = Literal::at(&value, 0).filter(|literal| literal.range.end == value.0.len());
        let is_clock = ["timestamp", "datetime"].contains(&kind.as_str())
            && value.0.first().is_some_and(|first| first.is_any(&["current_timestamp", "now"]))
            && value.parentheses(0).is_none_or(|digits| digits.end == value.0.len());
        let is_constant = literal.is_some()
            || value.matches_at(0, &["b"])
            || value.to_string().parse::<f64>().is_ok();
        let is_simple = !is_large && (is_constant || is_clock);
        if is_bracketed && is_simple && !self.to.is_mysql_from((8, 0, 13)) {
            column.sql.replace(range, &value.to_string());
        } else if !is_bracketed && !is_simple && self.from.is_mariadb {
            column.sql.replace(range, &format!("({value})"));
        }
    }

    /// Takes out the clauses that the target is known to lack, or would skip in silence.
    fn leave_out(&self, sql: &mut Sql, range: Range<usize>, subject: &str) {
        let changes_family = self.from.is_mariadb != self.to.is_mariadb;
        for clause in clauses(sql, range).into_iter().rev() {
            let (first, words) = (&sql.0[clause.start], unmarked(sql, clause.clone()));
            let Some(name) = words.0.first() else { continue };
            // Only MariaDB has options whose names are quoted.
            let is_foreign = name.kind == Kind::Name
                || name.is_any(&OF_ONE_FAMILY)
                || words.has(&["SYSTEM", "VERSIONING"])
                || words.has(&["ROW_FORMAT", "=", "PAGE"]);
            if changes_family && is_foreign || name.is_any(&FILE_OPTIONS) || self.to.skips(first) {
                self.notes.add_as(is_felt(&words), subject, format!("{words} is left out"));
                sql.replace(clause, "");
            }
        }
    }

    /// Says whether the check stays.
    fn check(&self, check: &mut Item, subject: &str) -> bool {
        let is_idle = check.sql.has(&["NOT", "ENFORCED"]);
        if !(self.to.is_mysql_from((8, 0, 16)) || self.to.is_mariadb && !is_idle) {
            let cause =
                if self.to.is_mariadb { "would enforce this check" } else { "has no checks" };
            self.notes.add_loss(subject, format!("left out, as the target {cause}"));
            return false;
        }
        // MariaDB numbers checks within a table, and MySQL wants each name once in a database.
        if self.from.is_mariadb && !self.to.is_mariadb && check.name.starts_with("CONSTRAINT_") {
            check.sql.replace(0..2, "");
            self.notes.add(subject, "the target gives this check a name of its own");
        }
        true
    }

    fn index(&self, sql: &mut Sql, subject: &str) {
        let hidden = match () {
            () if self.to.is_mysql_from((8, 0, 0)) => "/*!80000 INVISIBLE */",
            () if self.to.is_mariadb_from((10, 6, 0)) => "IGNORED",
            () => "",
        };
        let is_hidden =
            sql.swap(&["/*!80000", "INVISIBLE", "*/"], hidden) || sql.swap(&["IGNORED"], hidden);
        if is_hidden && hidden.is_empty() {
            self.notes.add(subject, "becomes a visible index, as the target cannot hide it");
        }
        let can_descend = self.to.is_mysql_from((8, 0, 0)) || self.to.is_mariadb_from((10, 8, 0));
        if !can_descend && sql.find_all(&["DESC"]).next().is_some() {
            sql.0.retain(|token| !token.is("DESC"));
            self.notes.add(subject, "ascends, as the target has no descending indexes");
        }
    }

    fn options(&self, table: &mut TableDefinition, subject: &str) {
        let end = table.partitioning_start();
        let sql = &mut table.options;
        let only_innodb = end < sql.0.len() && self.to.is_mysql_from((8, 0, 0));
        self.leave_out(sql, 0..end, subject);
        // The partitions' file options.
        for pattern in [&[ANY, "DIRECTORY", "=", ANY][..], &["TABLESPACE", "=", ANY]] {
            while let Some(found) = { sql.find_all(pattern).next() } {
                self.notes.add(subject, format!("{} is left out", sql.part(found.clone())));
                sql.replace(found, "");
            }
        }
        for found in sql.find_all(&["ENGINE", "=", ANY]).collect::<Vec<_>>() {
            let engine = &mut sql.0[found.end - 1].text;
            if !self.to.engines.contains(&engine.to_lowercase()) {
                self.notes.add(subject, format!("becomes InnoDB, as the target lacks {engine}"));
                "InnoDB".clone_into(engine);
            } else if only_innodb
                && !["innodb", "ndbcluster"].contains(&engine.to_lowercase().as_str())
            {
                self.notes.add(
                    subject,
                    format!("becomes InnoDB, as the target cannot partition {engine}"),
                );
                "InnoDB".clone_into(engine);
            }
        }
    }
}

/// In MySQL, a column's own check may name no other column.
fn move_checks_of_several_columns(table: &mut TableDefinition) {
    let mut moved = Vec::new();
    for column in table.items.iter_mut().filter(|item| item.kind == ItemKind::Column) {
        let Some(found) = column.sql.find(&["CHECK", "("]) else { continue };
        let clause =
            found.start..column.sql.parentheses(found.start).map_or(found.end, |list| list.end);
        let check = column.sql.part(clause.clone());
        if check.0.iter().any(|token| token.kind == Kind::Name && token.name() != column.name) {
            moved.extend(Item::new(Sql::parse(format!("CONSTRAINT {check}").as_bytes())));
            column.sql.replace(clause, "");
        }
    }
    table.items.extend(moved);
}

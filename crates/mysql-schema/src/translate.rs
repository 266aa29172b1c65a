//! Rewrites a definition for the target, and notes each change that a user could feel.

use datax_mysql_client::sql::Sql;
use datax_mysql_client::sql::tokens::{ANY, Kind};

use crate::collation::substitute;
use crate::dialect::Dialect;
use crate::notes::Notes;
use crate::table::{Item, ItemKind, TableDefinition};

/// MariaDB's own types, and the text that holds each.
const TEXT_FOR_TYPE: [(&str, &str); 3] =
    [("uuid", "char(36)"), ("inet4", "varchar(15)"), ("inet6", "varchar(45)")];

#[derive(Clone, Copy)]
pub struct Translator<'a> {
    pub from: &'a Dialect,
    pub to: &'a Dialect,
    pub notes: &'a Notes,
}

impl Translator<'_> {
    pub fn table(&self, name: &str, source: &TableDefinition) -> TableDefinition {
        let mut table = source.clone();
        table.items.retain_mut(|item| {
            let subject = format!("{name}.{}", item.name);
            self.collations(&mut item.sql, &subject);
            self.strings(&mut item.sql);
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
        self.options(&mut table.options, name);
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
                token.text = self.collation(&token.name().to_lowercase(), subject);
            }
        }
    }

    /// MySQL prints a charset before each string of an expression. MariaDB would store such a
    /// string with its escapes garbled.
    fn strings(&self, sql: &mut Sql) {
        if self.to.is_mariadb {
            sql.drop_introducers(|name| {
                name != "binary" && self.from.default_collations.contains_key(name)
            });
        }
    }

    fn column(&self, column: &mut Item, subject: &str) {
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
        let members = sql.parentheses(0).filter(|_| ["enum", "set"].contains(&kind.as_str()));
        if members
            .is_some_and(|members| sql.0[members].iter().any(|member| member.text.contains('?')))
        {
            note(
                "a ? in a member may stand for an emoji, which the source does not print; if so, create the table in the target first",
            );
        }
        let default = sql
            .after(&["DEFAULT"])
            .filter(|_| kind == "float" && !sql.matches_at(2, &["("]))
            .map(|value| value.name());
        if default.is_some_and(|text| {
            text.split('e')
                .next()
                .unwrap_or_default()
                .trim_start_matches(['-', '0', '.'])
                .bytes()
                .filter(u8::is_ascii_digit)
                .count()
                >= 6
        }) {
            note("its default may be rounded, as the source prints a FLOAT with six digits");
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
            bracket_default(sql, kind.ends_with("text") || kind.ends_with("blob"));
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
            self.notes.add(subject, "ascends, as the target has no descending indexes");
        }
    }

    fn options(&self, sql: &mut Sql, subject: &str) {
        // These name files of the source's machine.
        let mut dropped = vec![
            &["DATA", "DIRECTORY", "=", ANY][..],
            &["INDEX", "DIRECTORY", "=", ANY],
            &["TABLESPACE", "=", ANY],
            &["TABLESPACE", ANY],
        ];
        if self.from.is_mariadb != self.to.is_mariadb {
            dropped.extend([
                &["PAGE_CHECKSUM", "=", ANY][..],
                &["TRANSACTIONAL", "=", ANY],
                &["`PAGE_COMPRESSED`", "=", ANY],
                &["`ENCRYPTED`", "=", ANY],
                &["COMPRESSION", "=", ANY],
                &["ENCRYPTION", "=", ANY],
                &["ROW_FORMAT", "=", "PAGE"],
                &["WITH", "SYSTEM", "VERSIONING"],
            ]);
        }
        for pattern in dropped {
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
            }
        }
    }
}

/// MySQL wants parentheses around a function, and around any default of a TEXT or BLOB.
fn bracket_default(sql: &mut Sql, is_large: bool) {
    let Some(at) = sql.find(&["DEFAULT"]).map(|found| found.end) else { return };
    let value = match sql.0.get(at) {
        Some(token) if token.is_any(&["NULL", "current_timestamp", "("]) => None,
        Some(token) if token.kind == Kind::Word && sql.matches_at(at + 1, &["("]) => {
            sql.parentheses(at).map(|arguments| at..arguments.end)
        }
        Some(token) if is_large || token.kind == Kind::Name => Some(at..at + 1),
        _ => None,
    };
    if let Some(value) = value {
        sql.replace(value.clone(), &format!("({})", sql.part(value)));
    }
}

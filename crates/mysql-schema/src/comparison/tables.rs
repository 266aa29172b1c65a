//! Compares two tables' columns, indexes, constraints and options.

use datax_mysql_client::sql::tokens::ANY;
use datax_mysql_client::sql::{Sql, identifier};
use datax_mysql_client::{Connection, DbResult};

use super::probe;
use super::words::{Drift, Words, without_parentheses, words};
use crate::clauses::{clauses, unmarked};
use crate::dialect::Dialect;
use crate::literal::with_plain_literals;
use crate::notes::Notes;
use crate::parts::is_felt;
use crate::table::{Item, ItemKind, TableDefinition};
use crate::translate::Translator;

const GENERATED_KEY: &str = "my_row_id";

/// A definition, and the server that has printed it.
#[derive(Clone, Copy)]
struct Printed<'a> {
    table: &'a TableDefinition,
    dialect: &'a Dialect,
}

/// `conn` is the target's. What a copy would adapt goes to the translator's notes.
pub async fn compare_tables(
    conn: &mut Connection,
    translator: Translator<'_>,
    name: &str,
    source: &TableDefinition,
    held: &TableDefinition,
) -> DbResult<Vec<Drift>> {
    let Translator { from, to, notes } = translator;
    if source.counter() != held.counter() {
        notes.add(name, "has another AUTO_INCREMENT counter");
    }
    let (mut source, mut held) = (source.clone(), held.clone());
    source.assume_members_of(&held);
    held.assume_members_of(&source);
    let source = &source;
    let [own, other] = [source, &held].map(storage_options);
    for (option, _) in
        own.iter().chain(&other).filter(|option| own.contains(option) != other.contains(option))
    {
        notes.add(name, format!("has another {option}"));
    }
    if source.column(GENERATED_KEY).is_none()
        && held.column(GENERATED_KEY).is_some_and(|column| column.sql.has(&["INVISIBLE"]))
    {
        held.items.retain(|item| item.kind != ItemKind::PrimaryKey && item.name != GENERATED_KEY);
        notes.add(name, "has the invisible primary key my_row_id, which the target has added");
    }
    let (source, held) =
        (Printed { table: source, dialect: from }, Printed { table: &held, dialect: to });
    if drifts(name, source, &[], held).is_empty() {
        return Ok(Vec::new());
    }
    let mut translated = translator.table(name, source.table);
    drop_impossible(name, &mut translated, to, notes);
    let wanted = Printed { table: &translated, dialect: to };
    let found = drifts(name, wanted, &[source], held);
    if found.is_empty() || from.is_release_of(to) {
        return Ok(found);
    }
    match probe::table(conn, &translated).await? {
        Some(probed) => {
            // MySQL prints a column's check among the table's.
            let mut merged = translated.clone();
            merged.items.retain(|item| item.kind != ItemKind::Check);
            merged.items.extend(probed.of_kind(ItemKind::Check).cloned());
            Ok(drifts(
                name,
                Printed { table: &merged, dialect: to },
                &[source, Printed { table: &probed, dialect: to }],
                held,
            ))
        }
        None => Ok(loosely(name, &translated, held, notes)),
    }
}

/// The columns and indexes whose names differ only in case. Servers take them for the same, and so
/// does [`compare_tables`], but a client may not.
pub fn respellings(
    translator: Translator<'_>,
    name: &str,
    source: &TableDefinition,
    held: &TableDefinition,
) -> Vec<Drift> {
    let respelling = |item: &Item| {
        let other =
            held.items.iter().find(|other| is_same_part(item, other) && item.name != other.name)?;
        let clause = match item.kind {
            ItemKind::Column => format!("CHANGE {} {}", identifier(&other.name), item.sql),
            ItemKind::Key | ItemKind::UniqueKey => {
                format!("RENAME INDEX {} TO {}", identifier(&other.name), identifier(&item.name))
            }
            _ => return None,
        };
        let (subject, ddl) = (
            format!("{name} ({})", item.label()),
            format!("ALTER TABLE {} {clause};", identifier(name)),
        );
        Some(Drift::new(subject, format!("the target spells it {}", other.name), Some(ddl)))
    };
    translator.table(name, source).items.iter().filter_map(respelling).collect()
}

/// The name and the words of each option that only says how the rows are stored.
fn storage_options(table: &TableDefinition) -> Vec<(String, Words)> {
    const COMPARED_APART: [&str; 3] = ["AUTO_INCREMENT", "COLLATE", "ENGINE"];
    let named = |option: Sql| {
        let name =
            option.0.first().filter(|name| !name.is_any(&COMPARED_APART) && !is_felt(&option))?;
        Some((name.name(), words(&option)))
    };
    option_clauses(table).filter_map(named).collect()
}

fn option_clauses(table: &TableDefinition) -> impl Iterator<Item = Sql> {
    let found = clauses(&table.options, 0..table.partitioning_start());
    found.into_iter().map(|clause| unmarked(&table.options, clause))
}

/// Takes out the expressions that no statement can give the target.
fn drop_impossible(name: &str, table: &mut TableDefinition, to: &Dialect, notes: &Notes) {
    if to.is_mysql_from((8, 0, 13)) {
        return;
    }
    table.items.retain_mut(|item| {
        let subject = format!("{name} ({})", item.label());
        if !to.is_mariadb && item.take_computed_default().is_some() {
            notes.add(&subject, "has no default, as the target allows no expression there");
        }
        let is_expression =
            matches!(item.kind, ItemKind::Key | ItemKind::UniqueKey) && item.columns().is_none();
        if is_expression {
            notes.add(subject, "left out, as the target has no indexes on expressions");
        }
        !is_expression
    });
}

/// Without the server's word, expressions count as equal if only their parentheses differ.
fn loosely(name: &str, wanted: &TableDefinition, held: Printed<'_>, notes: &Notes) -> Vec<Drift> {
    let mut alike = wanted.clone();
    for item in &mut alike.items {
        let own = Printed { table: wanted, ..held }.words(item);
        let is_alike =
            |other: &&Item| without_parentheses(&held.words(other)) == without_parentheses(&own);
        if let Some(other) =
            held.table.items.iter().find(is_alike).filter(|other| held.words(other) != own)
        {
            notes.add(
                format!("{name}.{}", item.name),
                "compared without its parentheses, as the login may not create a temporary table in the target",
            );
            *item = other.clone();
        }
    }
    drifts(name, Printed { table: &alike, ..held }, &[], held)
}

/// A part of the target's is right if it reads as in `wanted`, or as in one of the `variants`.
fn drifts(
    name: &str,
    wanted: Printed<'_>,
    variants: &[Printed<'_>],
    held: Printed<'_>,
) -> Vec<Drift> {
    let subject = |what: &str| format!("{name} ({what})");
    let ddl = |clause: String| format!("ALTER TABLE {} {clause};", identifier(name));
    let holds_rows = |item: &Item| matches!(item.kind, ItemKind::Column | ItemKind::PrimaryKey);
    let all = || std::iter::once(&wanted).chain(variants);
    let mut unmatched: Vec<_> =
        held.table.items.iter().map(|item| (item, held.words(item))).collect();
    let mut lacking = Vec::new();
    for item in &wanted.table.items {
        let form = |printed: &Printed<'_>| {
            Some(printed.words(printed.table.items.iter().find(|own| is_same_part(own, item))?))
        };
        let forms: Vec<_> = variants.iter().filter_map(form).chain([wanted.words(item)]).collect();
        match unmatched.iter().position(|(_, words)| forms.contains(words)) {
            Some(at) => drop(unmatched.remove(at)),
            None => lacking.push(item),
        }
    }
    let mut found = Vec::new();
    for item in lacking {
        let other = unmatched
            .iter()
            .position(|(other, _)| is_same_part(other, item))
            .map(|at| unmatched.remove(at).0);
        let part = subject(&item.label());
        let drift = match other {
            None => Drift::missing(
                part,
                Some(ddl(format!("{}{}", item.addition(), place(wanted.table, item)))),
            ),
            Some(other) => {
                let statements = match item.kind {
                    ItemKind::Column => ddl(format!("MODIFY {}", item.sql)),
                    _ => format!("{} {}", ddl(removal(other, held.dialect)), ddl(item.addition())),
                };
                Drift::new(part, format!("the target has {}", other.sql), Some(statements))
            }
        };
        found.push(Drift { concerns_rows: holds_rows(item), ..drift });
    }
    for (item, _) in unmatched {
        let drift = Drift::new(
            subject(&item.label()),
            "only in the target",
            Some(ddl(removal(item, held.dialect))),
        );
        found.push(Drift { concerns_rows: holds_rows(item), is_extra: true, ..drift });
    }
    let order = |table: &TableDefinition, other: &TableDefinition| -> Vec<_> {
        let common =
            table.of_kind(ItemKind::Column).filter(|column| other.column(&column.name).is_some());
        common.map(|column| column.name.to_lowercase()).collect()
    };
    if order(wanted.table, held.table) != order(held.table, wanted.table) {
        let drift = Drift::new(subject("columns"), "in another order in the target", None);
        found.push(Drift { concerns_rows: true, ..drift });
    }
    for (at, (what, value)) in held.options().into_iter().enumerate() {
        // Releases differ in the parentheses that they print in a partition's expression.
        let is_loose = what == "partitioning"
            && variants.iter().any(|source| !source.dialect.is_release_of(held.dialect));
        let form = |value: &str| {
            if is_loose { value.replace(['(', ')', ' '], "") } else { value.to_owned() }
        };
        if all().all(|printed| form(&printed.options()[at].1) != form(&value)) {
            let [held, wanted] = [&value, &wanted.options()[at].1]
                .map(|value| if value.is_empty() { "none" } else { value }.to_owned());
            let clause = ["engine", "collate", "comment"].contains(&what).then(|| {
                format!("{} {}", what.to_uppercase(), if wanted == "none" { "''" } else { &wanted })
            });
            let difference = format!("the target has {held}, and the source {wanted}");
            let drift = Drift::new(subject(what), difference, clause.map(ddl));
            found.push(Drift { concerns_rows: what == "partitioning", ..drift });
        }
    }
    found
}

impl Printed<'_> {
    fn words(&self, item: &Item) -> Words {
        let mut sql = with_plain_literals(&item.sql);
        sql.0.retain(|token| !token.is_version_mark());
        match item.kind {
            // Servers name and rename checks on their own.
            ItemKind::Check => {
                sql.replace(0..sql.find(&["CHECK"]).map_or(0, |found| found.start), "")
            }
            ItemKind::Column => return self.column_words(item, sql),
            _ => {}
        }
        words(&sql)
    }

    fn column_words(&self, column: &Item, mut sql: Sql) -> Words {
        let is_json = self.dialect.is_mariadb
            && sql.swap(&["CHECK", "(", "json_valid", "(", ANY, ")", ")"], "");
        let collation = self.collation(
            sql.after(&["CHARACTER", "SET"]).map(|name| name.name()),
            sql.after(&["COLLATE"]).map(|name| name.name()),
        );
        sql.swap(&["CHARACTER", "SET", ANY], "");
        sql.swap(&["COLLATE", ANY], "");
        if !sql.has(&["NOT", "NULL"]) {
            while sql.swap(&["DEFAULT", "NULL"], "") || sql.swap(&["NULL"], "") {}
        }
        let is_text = column.is_text();
        // MySQL quotes a number that is a default, and MariaDB does not.
        if let Some(at) = sql.find(&["DEFAULT", ANY]).map(|found| found.end - 1)
            && !is_text
            && sql.0[at].name().parse::<f64>().is_ok()
        {
            sql.replace(at..at + 1, &sql.0[at].name());
        }
        if is_json && column.type_name() == "longtext" {
            sql.replace(1..2, "json");
            return words(&sql);
        }
        let extras = [
            is_json.then(|| "json_valid".to_owned()),
            is_text.then(|| collation.unwrap_or_else(|| self.default_collation())),
        ];
        words(&sql).into_iter().chain(extras.into_iter().flatten()).collect()
    }

    fn default_collation(&self) -> String {
        let option = |name| self.table.options.after(&[name, "="]).map(|value| value.name());
        self.collation(option("CHARSET"), option("COLLATE")).unwrap_or_default()
    }

    fn collation(&self, charset: Option<String>, collation: Option<String>) -> Option<String> {
        let default = |charset: String| {
            self.dialect.default_collations.get(&charset).cloned().unwrap_or(charset)
        };
        collation.or(charset.map(default)).map(|name| name.replace("utf8mb3", "utf8"))
    }

    fn options(&self) -> [(&'static str, String); 6] {
        let mut sql = with_plain_literals(&self.table.options);
        sql.0.retain(|token| !token.is_version_mark());
        let mut partitioning =
            sql.part(sql.find(&["PARTITION", "BY"]).map_or(0..0, |found| found.start..sql.0.len()));
        // A partition's other options only say how its rows are stored.
        for found in partitioning.find_all(&[ANY, "=", ANY]).collect::<Vec<_>>().into_iter().rev() {
            if !partitioning.0[found.start].is_any(&["COMMENT", "ALGORITHM"]) {
                partitioning.replace(found, "");
            }
        }
        let is_encrypted = option_clauses(self.table)
            .any(|option| is_felt(&option) && option.0[0].name().starts_with("ENCRYPT"));
        let switch = |is_on: bool| if is_on { "on".to_owned() } else { String::new() };
        [
            ("encryption", switch(is_encrypted)),
            ("system versioning", switch(sql.has(&["WITH", "SYSTEM", "VERSIONING"]))),
            ("engine", self.table.engine()),
            ("collate", self.default_collation()),
            (
                "comment",
                sql.after(&["COMMENT", "="]).map(|text| text.text.clone()).unwrap_or_default(),
            ),
            ("partitioning", words(&partitioning).join(" ")),
        ]
    }
}

fn is_same_part(one: &Item, other: &Item) -> bool {
    let is_index =
        |item: &Item| matches!(item.kind, ItemKind::UniqueKey | ItemKind::Key | ItemKind::Other);
    (one.kind == other.kind || is_index(one) && is_index(other))
        && one.name.to_lowercase() == other.name.to_lowercase()
}

/// Where ADD puts a column.
fn place(table: &TableDefinition, item: &Item) -> String {
    match table.of_kind(ItemKind::Column).take_while(|column| column.name != item.name).last() {
        _ if item.kind != ItemKind::Column => String::new(),
        Some(before) => format!(" AFTER {}", identifier(&before.name)),
        None => " FIRST".to_owned(),
    }
}

fn removal(item: &Item, dialect: &Dialect) -> String {
    let kind = match item.kind {
        ItemKind::PrimaryKey => return "DROP PRIMARY KEY".to_owned(),
        ItemKind::Column => "COLUMN",
        ItemKind::ForeignKey => "FOREIGN KEY",
        ItemKind::Check if dialect.is_mariadb => "CONSTRAINT",
        ItemKind::Check => "CHECK",
        _ => "INDEX",
    };
    format!("DROP {kind} {}", identifier(&item.name))
}

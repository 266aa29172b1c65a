//! One definition for the shards of a table. A migration reaches them one by one, so for a while they
//! may differ in what they have, but never in what a column or a key is.

use datax_mysql_client::sql::tokens::{ANY, Kind};
use datax_mysql_client::sql::{Sql, identifier};

use crate::table::{Item, ItemKind, TableDefinition};

/// Of these types, a default's literal compares as the column's value does.
const PLAIN_TYPES: [&str; 12] = [
    "tinyint",
    "smallint",
    "mediumint",
    "int",
    "bigint",
    "decimal",
    "double",
    "char",
    "varchar",
    "enum",
    "date",
    "datetime",
];

impl TableDefinition {
    /// The first thing that only one of two shards has, or that each defines in its own way.
    pub fn difference(&self, other: &Self) -> Option<String> {
        let only_in = |one: &Self, other: &Self| {
            one.items.iter().find(|item| !other.has_like(item)).map(Item::label)
        };
        let order = |table: &Self| {
            Vec::from_iter(table.of_kind(ItemKind::Column).map(|column| column.name.clone()))
        };
        self.conflict(other)
            .or_else(|| only_in(self, other))
            .or_else(|| only_in(other, self))
            .or_else(|| (order(self) != order(other)).then(|| "order of columns".to_owned()))
    }

    /// The first thing in which no one table can be like both.
    pub fn conflict(&self, other: &Self) -> Option<String> {
        // The source does not log a cascade, so the target must run it for all shards or for none.
        let binds = |item: &Item| {
            item.kind == ItemKind::PrimaryKey
                || item
                    .reference()
                    .is_some_and(|parent| parent.acts_on_delete || parent.acts_on_update)
        };
        let clashes = |item: &&Item| {
            if item.kind == ItemKind::Column {
                other.column(&item.name).is_some()
            } else {
                binds(item)
            }
        };
        let clash = self.items.iter().filter(clashes).find(|item| !other.has_like(item));
        let clash =
            clash.or_else(|| other.items.iter().find(|item| binds(item) && !self.has_like(item)));
        let option =
            |table: &Self, name: &str| table.options.after(&[name, "="]).map(|value| value.name());
        let differs = |name: &&str| option(self, name) != option(other, name);
        clash.map(Item::label).or_else(|| {
            ["ENGINE", "CHARSET", "COLLATE"].into_iter().find(differs).map(str::to_lowercase)
        })
    }

    /// Makes it take the rows of the `other` shard too: it gains columns and plain indexes, and loses
    /// the constraints that the other lacks.
    pub fn widen(&mut self, other: &Self) {
        let is_constraint = |item: &Item| {
            matches!(item.kind, ItemKind::UniqueKey | ItemKind::ForeignKey | ItemKind::Check)
        };
        self.items.retain(|item| !is_constraint(item) || other.has_like(item));
        for item in self
            .items
            .iter_mut()
            .filter(|item| item.kind == ItemKind::Column && other.column(&item.name).is_none())
        {
            item.make_optional();
        }
        self.gain_parts_of(other);
        if let Some(counter) = other.counter().filter(|&theirs| Some(theirs) > self.counter()) {
            self.options.swap(&["AUTO_INCREMENT", "=", ANY], "");
            self.options.replace(0..0, &format!("AUTO_INCREMENT={counter}"));
        }
    }

    /// Adds the columns and plain indexes that only the `other` has.
    pub fn gain_parts_of(&mut self, other: &Self) {
        let mut next = 0;
        for item in &other.items {
            let is_named = |own: &Item| {
                (own.kind == ItemKind::Column) == (item.kind == ItemKind::Column)
                    && own.name.to_lowercase() == item.name.to_lowercase()
            };
            match (item.kind, self.items.iter().position(is_named)) {
                (ItemKind::Column, Some(at)) => next = at + 1,
                (ItemKind::Column, None) => {
                    self.items.insert(next, item.clone());
                    self.items[next].make_optional();
                    next += 1;
                }
                (ItemKind::Key | ItemKind::Other, None) if !self.has_like(item) => {
                    self.items.push(item.clone())
                }
                _ => {}
            }
        }
    }

    /// Each stored column that is not among the `shard`'s, with the literal that its rows have there.
    pub fn fillers(&self, shard: &[String]) -> Vec<(String, String)> {
        let is_lacking = |column: &&Item| {
            !column.is_generated()
                && shard.iter().all(|name| name.to_lowercase() != column.name.to_lowercase())
        };
        let filler = |column: &Item| {
            (column.name.clone(), column.plain_default().unwrap_or("NULL".to_owned()))
        };
        self.of_kind(ItemKind::Column).filter(is_lacking).map(filler).collect()
    }

    fn has_like(&self, item: &Item) -> bool {
        let wanted = item.nameless();
        self.of_kind(item.kind).any(|own| own.nameless() == wanted)
    }
}

impl Item {
    /// Its text. Shards name their keys and checks after themselves, so those names are left out.
    fn nameless(&self) -> Vec<String> {
        let name = self.sql.0.iter().position(|token| token.kind == Kind::Name && token.depth == 0);
        let tokens = self
            .sql
            .0
            .iter()
            .enumerate()
            .filter(|(at, _)| self.kind == ItemKind::Column || Some(*at) != name);
        tokens.map(|(_, token)| token.text.clone()).collect()
    }

    fn plain_default(&self) -> Option<String> {
        let default = self.sql.part(self.default()?);
        let text = String::from_iter(default.0.iter().map(|token| token.text.as_str()));
        let is_literal = matches!(&default.0[..], [only] if only.kind == Kind::Text)
            || text.parse::<f64>().is_ok();
        (is_literal && PLAIN_TYPES.contains(&self.type_name().as_str())).then_some(text)
    }

    /// Lets a row leave the column out, and gives all such rows one value.
    fn make_optional(&mut self) {
        if self.is_generated() || self.plain_default().is_some() {
            return;
        }
        let ends_type = |at: &usize| {
            self.sql.0[*at].depth == 0
                && self.sql.0[*at].is_any(&[
                    "NOT",
                    "NULL",
                    "DEFAULT",
                    "AUTO_INCREMENT",
                    "ON",
                    "COMMENT",
                ])
        };
        let end = (2..self.sql.0.len()).find(ends_type).unwrap_or(self.sql.0.len());
        let text =
            format!("{} {} NULL DEFAULT NULL", identifier(&self.name), self.sql.part(1..end));
        if self.default().is_some()
            || self.sql.has(&["NOT", "NULL"])
            || self.sql.has(&["ON", "UPDATE"])
        {
            self.sql = Sql::parse(text.as_bytes());
        }
    }
}

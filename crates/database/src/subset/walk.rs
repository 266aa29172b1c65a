//! Follows the foreign keys from the seeds: first down, and then up. It never goes down from a parent,
//! as that would bring most of the database. Each step asks for rows by a list of values, so it reads
//! only the subset, and a cycle ends when it has no new value.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use datax_engine::{Error, Result};
use datax_mysql::reader::{QueryRunner, ResultRow, RowSink, SentRow};
use datax_mysql_client::sql::{identifier, literal_of};
use datax_mysql_client::{DbError, DbResult};
use datax_record::Value;

use super::{Key, Subset};

const MAX_VALUES: usize = 2_000_000;
/// A server plans for every value of a list, and stops using the index if that takes too much memory.
const VALUES_PER_QUERY: usize = 2000;
const REMEDY: &str = "choose fewer rows, or leave the table out with --exclude";

/// Each key's values, as literals.
#[derive(Default)]
struct Values {
    all: BTreeMap<Key, BTreeSet<String>>,
    /// Those that have not been followed yet.
    new: BTreeMap<Key, Vec<String>>,
}

#[derive(Default)]
struct Walk {
    /// What identifies the seeds. Their condition might choose other rows the next time.
    seeds: Values,
    /// What the seeds and the rows below them have in the columns that others refer to.
    taken: Values,
    /// What chosen rows refer to, by the parent's columns.
    needed: Values,
    count: usize,
}

#[derive(Clone, Copy)]
enum List {
    Seeds,
    Taken,
    Needed,
}

/// Adds each column of a query to a key's values.
struct Gatherer<'a> {
    walk: &'a mut Walk,
    columns: Vec<(List, Key)>,
}

impl Subset {
    /// The condition for each table's rows, by its quoted name.
    pub async fn walk(&self, runner: &QueryRunner) -> Result<HashMap<String, Arc<str>>> {
        let mut walk = Walk::default();
        for (at, table) in self.tables.iter().enumerate() {
            if let Some(seeds) = &table.seed_filter {
                self.visit(runner, &mut walk, at, &self.within_filter(at, seeds), List::Seeds)
                    .await?;
            }
        }
        while let Some((parent, values)) = walk.taken.new.pop_first() {
            for child in
                self.links.iter().filter(|link| link.parent == parent).map(|link| &link.child)
            {
                for values in values.chunks(VALUES_PER_QUERY) {
                    let condition = self.within_filter(child.table, &among(child, values));
                    self.visit(runner, &mut walk, child.table, &condition, List::Taken).await?;
                }
            }
        }
        while let Some((parent, mut values)) = walk.needed.new.pop_first() {
            values.retain(|value| !walk.taken.has(&parent, value));
            for values in values.chunks(VALUES_PER_QUERY) {
                self.visit(runner, &mut walk, parent.table, &among(&parent, values), List::Needed)
                    .await?;
            }
        }
        let entry =
            |at: usize| Ok((self.tables[at].quoted.clone(), self.condition(&walk, at)?.into()));
        (0..self.tables.len()).map(entry).collect()
    }

    /// Gathers the keys of the rows that meet the `condition`, which a value of that `list` has led to.
    async fn visit(
        &self,
        runner: &QueryRunner,
        walk: &mut Walk,
        at: usize,
        condition: &str,
        list: List,
    ) -> Result<()> {
        let (table, own_key) = (&self.tables[at], self.own_key(at));
        let up = self.links.iter().filter(|link| link.child.table == at);
        let mut wanted = Vec::from_iter(up.map(|link| (&link.child, List::Needed, &link.parent)));
        if !matches!(list, List::Needed) {
            let referred: BTreeSet<_> =
                self.links.iter().map(|link| &link.parent).filter(|key| key.table == at).collect();
            wanted.extend(referred.into_iter().map(|key| (key, List::Taken, key)));
        }
        if matches!(list, List::Seeds) {
            wanted.extend(own_key.iter().map(|key| (key, List::Seeds, key)));
        }
        if wanted.is_empty() {
            return Ok(());
        }
        let selected =
            wanted.iter().map(|(key, ..)| self.printed(key)).collect::<Result<Vec<_>>>()?;
        let query =
            format!("SELECT {} FROM {} WHERE {condition}", selected.join(","), table.quoted);
        let columns = wanted.into_iter().map(|(_, list, key)| (list, key.clone())).collect();
        let gathering = runner.scan(&query, &mut Gatherer { walk, columns }).await;
        gathering.map_err(|error| error.at(format_args!("--subset, table {}", table.quoted)))
    }

    /// SQL with which the server prints a row's value of the `key` as a literal, or NULL if a part is.
    fn printed(&self, key: &Key) -> Result<String> {
        let (table, mut nulls, mut parts) = (&self.tables[key.table], Vec::new(), Vec::new());
        for name in &key.columns {
            let column = table.columns.iter().find(|column| column.name.to_lowercase() == *name);
            let column = column.ok_or_else(|| {
                Error::fatal(format_args!(
                    "--subset: a foreign key names {name}, which {} lacks; {REMEDY}",
                    table.quoted
                ))
            })?;
            nulls.push(format!("{} <=> NULL", identifier(name)));
            parts.push(literal_of(&identifier(name), &column.kind));
        }
        Ok(format!(
            "CAST(IF({}, NULL, CONCAT_WS(',', {})) AS BINARY)",
            nulls.join(" OR "),
            parts.join(",")
        ))
    }

    fn condition(&self, walk: &Walk, at: usize) -> Result<String> {
        let table = &self.tables[at];
        let below = self.links.iter().filter(|link| link.child.table == at);
        let below =
            below.filter_map(|link| Some(among(&link.child, walk.taken.all.get(&link.parent)?)));
        let keyless_seeds = table.seed_filter.clone().filter(|_| table.key.is_empty());
        let mut parts =
            Vec::from_iter(below.chain(keyless_seeds).map(|part| self.within_filter(at, &part)));
        let mut listed = BTreeMap::<_, BTreeSet<_>>::new();
        for (key, values) in walk.needed.all.iter().filter(|(key, _)| key.table == at) {
            listed
                .entry(key)
                .or_default()
                .extend(values.iter().filter(|value| !walk.taken.has(key, value)));
        }
        for (key, values) in walk.seeds.all.iter().filter(|(key, _)| key.table == at) {
            listed.entry(key).or_default().extend(values);
        }
        parts.extend(
            listed
                .into_iter()
                .filter(|(_, values)| !values.is_empty())
                .map(|(key, values)| among(key, values)),
        );
        match parts.join(" OR ") {
            any if any.is_empty() => Ok("(FALSE)".to_owned()),
            any if any.len() > self.max_bytes => Err(Error::fatal(format_args!(
                "--subset: the keys that choose the rows of {} take {} bytes, too many for the source's max_allowed_packet; raise that, {REMEDY}",
                table.quoted,
                any.len()
            ))),
            any => Ok(format!("({any})")),
        }
    }

    fn own_key(&self, at: usize) -> Option<Key> {
        Some(Key { table: at, columns: self.tables[at].key.clone() })
            .filter(|key| !key.columns.is_empty())
    }

    /// `--where` limits the way down. A parent is taken even if it fails that.
    fn within_filter(&self, at: usize, condition: &str) -> String {
        match &self.tables[at].filter {
            Some(filter) => format!("({condition} AND {filter})"),
            None => condition.to_owned(),
        }
    }
}

fn among<'a>(key: &Key, values: impl IntoIterator<Item = &'a String>) -> String {
    let names = Vec::from_iter(key.columns.iter().map(|name| identifier(name))).join(",");
    let values = Vec::from_iter(values.into_iter().map(String::as_str));
    match key.columns.len() {
        1 => format!("{names} IN ({})", values.join(",")),
        _ => format!("({names}) IN (({}))", values.join("),(")),
    }
}

impl Values {
    fn has(&self, key: &Key, value: &str) -> bool {
        self.all.get(key).is_some_and(|values| values.contains(value))
    }

    /// Says whether the value is new.
    fn add(&mut self, key: &Key, value: &str) -> bool {
        let is_new = !self.has(key, value);
        if is_new {
            self.all.entry(key.clone()).or_default().insert(value.to_owned());
            self.new.entry(key.clone()).or_default().push(value.to_owned());
        }
        is_new
    }
}

#[async_trait]
impl RowSink for Gatherer<'_> {
    fn take(&mut self, row: &ResultRow<'_, impl SentRow>) -> DbResult<bool> {
        let Walk { seeds, taken, needed, count } = self.walk;
        for (at, (list, key)) in self.columns.iter().enumerate() {
            let Value::Bytes(literal) = row.value(at)? else { continue };
            let literal = String::from_utf8_lossy(literal);
            *count += usize::from(match list {
                List::Seeds => seeds.add(key, &literal),
                List::Taken => taken.add(key, &literal),
                List::Needed => !taken.has(key, &literal) && needed.add(key, &literal),
            });
        }
        match *count > MAX_VALUES {
            true => Err(DbError::Other(format!("the subset has over {MAX_VALUES} keys; {REMEDY}"))),
            false => Ok(false),
        }
    }
}

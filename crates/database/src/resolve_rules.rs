//! Applies the rules to the source's tables, or refuses them.

use datax_engine::api::RunOptions;
use datax_engine::{Error, Result};
use datax_mask::{Kind, Mask};
use datax_mysql_client::{Connection, DbResult, Fault, TableColumn};
use datax_mysql_schema::{ItemKind, Notes};
use wildmatch::WildMatch;

use crate::databases::Databases;
use crate::patterns::{Named, is_glob, matches};
use crate::pool::Pool;
use crate::rules::{Rules, TableRules, conditions_for};
use crate::source::{Source, SourceTable};
use crate::table_map::TableMap;

impl Source {
    /// Surveys the source for a check before anything is written. Fails if a table cannot be read.
    pub async fn preview(databases: &Databases, options: &RunOptions) -> Result<Self> {
        let [pool, _] = databases.pools(options);
        let source = Self::read(&pool, databases, &Notes::default()).await;
        pool.close().await;
        let source = source?;
        source.require_readable().map(|()| source)
    }

    /// Goes on past a table whose definition cannot be read.
    pub(crate) async fn read(pool: &Pool, databases: &Databases, notes: &Notes) -> Result<Self> {
        let mut source = Self::read_catalog(pool, databases, notes).await?;
        source.apply_rules(pool, databases, notes).await.map(|()| source)
    }

    /// Afterwards the definitions of its tables and objects use the target's names.
    async fn apply_rules(
        &mut self,
        pool: &Pool,
        databases: &Databases,
        notes: &Notes,
    ) -> Result<()> {
        let (map, refusals) = (&databases.map, Notes::default());
        if map.rules.is_empty() {
            return Ok(());
        }
        let now: String =
            pool.with(async |conn| Ok(conn.row("SELECT UTC_TIMESTAMP()").await?)).await?;
        let resolving = pool.each(&self.tables, async |conn, table| {
            Ok(map.rules_of(conn, table, &now, &refusals).await?)
        });
        let resolved = resolving.await?;
        self.tables.iter_mut().zip(resolved).for_each(|(table, rules)| table.rules = rules);
        if !databases.is_continued {
            self.refuse_unused(map, &refusals);
        }
        for table in self.tables.iter().filter(|_| map.rules.has_masks()) {
            self.check_keys(table, map, &refusals);
            check_defaults(table, map, &refusals);
        }
        self.outline_subset(pool, databases, &now, &refusals).await?;
        self.check_names(map, &refusals);
        self.redirect_foreign_keys(map);
        self.merge_shards(databases, &refusals);
        self.leave_out_objects_of_shards(map);
        self.rename_in_objects(map);
        for table in self.first_tables() {
            for (key, _) in &table.lost_keys {
                notes.add_loss(format!("{} ({key})", table.name), "left out, as the parent's key now has the origin column, which this key cannot match");
            }
        }
        match refusals.lines().join("\n") {
            lines if lines.is_empty() => Ok(()),
            lines => Err(Error::fatal(format_args!(
                "{} the rules do not fit {}.\n{lines}",
                if databases.is_continued { "By now," } else { "Nothing was written, as" },
                databases.source.endpoint
            ))),
        }
    }

    fn refuse_unused(&self, map: &TableMap, refusals: &Notes) {
        let (rules, keys) =
            (&map.rules, Vec::from_iter(self.tables.iter().map(|table| map.key(&table.source))));
        let names = Vec::from_iter(keys.iter().map(String::as_str));
        let is_unused = |pattern: &&String| {
            !self.tables.iter().any(|table| map.named(&table.source).matches(pattern))
        };
        let refuse = |flag: String, pattern: &str| {
            let hint = datax_job::nearest(pattern, &names)
                .map_or("check its name and case".to_owned(), |name| {
                    format!("did you mean {name}?")
                });
            refusals.add(flag, format!("matches no table that is copied; {hint}"));
        };
        for (flag, conditions) in [("--where", &rules.filters), ("--subset", &rules.seeds)] {
            for pattern in conditions.keys().filter(is_unused) {
                refuse(format!("{flag} {pattern}"), pattern);
            }
        }
        for old in rules.renames.keys().filter(is_unused) {
            refuse(format!("--rename {old}"), old);
        }
        for old in rules
            .database_renames
            .keys()
            .filter(|old| !self.databases.iter().any(|database| matches(old, &database.name)))
        {
            refusals.add(
                format!("--rename-database {old}"),
                "matches no database that is copied; check its name and case",
            );
        }
        for (old, _) in rules.renames.iter().filter(|(_, new)| map.is_server() && new.contains('.'))
        {
            refusals.add(format!("--rename {old}"), "gives a name with a dot; name only the table, and move databases with --rename-database");
        }
        let covers_some = |pattern: &str, table: &SourceTable| {
            table
                .definition
                .of_kind(ItemKind::Column)
                .any(|column| covers(pattern, map.named(&table.source), &column.name))
        };
        for pattern in rules
            .masks
            .keys()
            .filter(|pattern| !self.tables.iter().any(|table| covers_some(pattern, table)))
        {
            refusals.add(
                format!("--mask {pattern}"),
                "matches no column that is copied; check its names",
            );
        }
    }

    fn check_keys(&self, table: &SourceTable, map: &TableMap, refusals: &Notes) {
        let masks = &table.rules.masks;
        let refuse = |column: &str, cause: &str| {
            refusals.add(format!("{}.{column}", map.key(&table.source)), cause)
        };
        for columns in table.definition.unique_keys().filter_map(|key| key.columns()) {
            if columns.iter().all(|column| matches!(masks.get(column), Some(Mask::Constant(_)))) {
                refuse(
                    &columns.join(", "),
                    "is a unique key, which one constant cannot fill; use hash",
                );
            }
        }
        for (columns, parent) in table.foreign_keys(map) {
            let name = parent.parent_of(&table.source);
            for (own, theirs) in columns.iter().zip(&parent.columns) {
                let copied = self.place_of(&name).map(|at| &self.tables[at].rules);
                let their_kind = match copied {
                    Some(rules) => rules.kinds.get(&theirs.to_lowercase()),
                    None if masks.get(own).is_none() => None,
                    None => map.rules.kind_for(map.named(&name), theirs).ok().flatten(),
                };
                let other_end = format!("{}.{theirs}", parent.table);
                if table.rules.kinds.get(&own.to_lowercase()) != their_kind {
                    refuse(
                        own,
                        &format!(
                            "has a foreign key to {other_end}, so both need the same mask, or neither"
                        ),
                    );
                } else if copied.is_some_and(|rules| rules.masks.get(theirs) != masks.get(own)) {
                    refuse(
                        own,
                        &format!(
                            "has a foreign key to {other_end}, which has another width or collation, so their masked values would not match; make the two alike"
                        ),
                    );
                }
            }
        }
    }
}

impl TableMap {
    async fn rules_of(
        &self,
        conn: &mut Connection,
        table: &SourceTable,
        now: &str,
        refusals: &Notes,
    ) -> DbResult<TableRules> {
        let (named, origin, quoted) =
            (self.named(&table.source), self.key(&table.source), table.source.quoted());
        let (conditions, seeds) =
            (conditions_for(&self.rules.filters, named), conditions_for(&self.rules.seeds, named));
        let mut rules = TableRules {
            renamed_from: match self.table_rule(&table.source) {
                Some((pattern, _)) if is_glob(pattern) && self.is_merged_by_name(&table.source) => {
                    Some(pattern.clone())
                }
                _ => (table.target.table != table.source.table).then(|| table.source.table.clone()),
            },
            now: (!(conditions.is_empty() && seeds.is_empty())).then(|| now.to_owned()),
            conditions,
            ..TableRules::default()
        };
        for (flag, filter) in
            [("--where", rules.filter()), ("--subset", rules.joined(&seeds, "or"))]
        {
            let Some(filter) = filter else { continue };
            conn.enter(&table.source.database).await?;
            match conn.describe(&format!("SELECT 1 FROM {quoted} WHERE {filter}")).await {
                Err(error) if matches!(error.fault(), Fault::Job | Fault::Row) => {
                    refusals.add(format!("{flag} {origin}"), error.to_string())
                }
                outcome => drop(outcome?),
            }
        }
        let is_covered = |name: &str| self.rules.would_mask(named, name);
        if !table.definition.of_kind(ItemKind::Column).any(|column| is_covered(&column.name)) {
            return Ok(rules);
        }
        for column in TableColumn::list(conn, &quoted).await? {
            let fitting = self.rules.kind_for(named, &column.name).and_then(|kind| match kind {
                // The target computes it again, from the masked values.
                Some(_)
                    if column.generated
                        && table
                            .definition
                            .inputs_of(&column.name)
                            .iter()
                            .all(|input| is_covered(input)) =>
                {
                    Ok(None)
                }
                Some(_) if column.generated => {
                    Err("is generated, and the target computes it again; mask the columns that it is made of".to_owned())
                }
                kind => kind.map(|kind| Ok((kind, kind.fit(&column)?))).transpose(),
            });
            match fitting {
                Ok(Some((kind, mask))) => {
                    rules.kinds.insert(column.name.to_lowercase(), kind.clone());
                    rules.masks.columns.insert(column.name.to_lowercase(), mask);
                }
                Ok(None) => {}
                Err(cause) => refusals.add(format!("{origin}.{}", column.name), cause),
            }
        }
        rules.masks.key = self.rules.key;
        rules.key_check =
            self.rules.key_check.clone().filter(|_| rules.kinds.values().any(Kind::needs_key));
        Ok(rules)
    }
}

impl Rules {
    /// Whether a mask is meant for the source's `table`, should it have that `column`.
    pub fn would_mask(&self, table: Named<'_>, column: &str) -> bool {
        self.masks.keys().any(|pattern| covers(pattern, table, column))
    }

    /// A rule that names the column wins over patterns.
    fn kind_for(&self, table: Named<'_>, column: &str) -> Result<Option<&Kind>, String> {
        if let Some(kind) = table
            .spellings()
            .find_map(|table| self.masks.get(&format!("{table}.{}", column.to_lowercase())))
        {
            return Ok(Some(kind));
        }
        let mut kinds = self
            .masks
            .iter()
            .filter(|(pattern, _)| covers(pattern, table, column))
            .map(|(_, kind)| kind);
        let first = kinds.next();
        match kinds.find(|other| Some(*other) != first) {
            Some(_) => {
                Err("matches several patterns with different masks; add a rule that names it"
                    .to_owned())
            }
            None => Ok(first),
        }
    }
}

/// The source has stored what a default made of the real value.
fn check_defaults(table: &SourceTable, map: &TableMap, refusals: &Notes) {
    let is_masked = |column: &str| table.rules.masks.get(column).is_some();
    let derived = table.definition.derived_columns(is_masked);
    for column in table.definition.of_kind(ItemKind::Column).filter(|it| !is_masked(&it.name)) {
        if let Some(input) =
            column.default_inputs().find(|input| is_masked(input) || derived.contains(input))
        {
            refusals.add(
                format!("{}.{}", map.key(&table.source), column.name),
                format!("could bring unmasked values, as its default is made of {input}; add a --mask for it, and --restart if it is followed"),
            );
        }
    }
}

fn covers(pattern: &str, table: Named<'_>, column: &str) -> bool {
    pattern.rsplit_once('.').is_some_and(|(tables, columns)| {
        table.matches(tables) && WildMatch::new(columns).matches(&column.to_lowercase())
    })
}

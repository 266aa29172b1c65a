//! Applies the rules to the source's tables, or refuses them.

use datax_engine::api::RunOptions;
use datax_engine::{Error, Result};
use datax_mask::{Kind, Mask};
use datax_mysql_client::sql::identifier;
use datax_mysql_client::{Connection, DbResult, Fault, TableColumn};
use datax_mysql_schema::{ItemKind, Notes, Renames};
use wildmatch::WildMatch;

use crate::databases::Databases;
use crate::pool::Pool;
use crate::rules::{Rules, TableRules, conditions_for, matches};
use crate::source::{SourceDatabase, SourceTable};

impl SourceDatabase {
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
        source.apply_rules(pool, databases).await.map(|()| source)
    }

    /// Afterwards the definitions of its tables and objects use the target's names.
    async fn apply_rules(&mut self, pool: &Pool, databases: &Databases) -> Result<()> {
        let (rules, refusals) = (&databases.map.rules, Notes::default());
        if rules.is_empty() {
            return Ok(());
        }
        let now: String =
            pool.with(async |conn| Ok(conn.row("SELECT UTC_TIMESTAMP()").await?)).await?;
        let resolving = pool.each(&self.tables, async |conn, table| {
            Ok(rules.of_table(conn, table, &now, &refusals).await?)
        });
        let resolved = resolving.await?;
        self.tables.iter_mut().zip(resolved).for_each(|(table, rules)| table.rules = rules);
        if !databases.is_continued {
            self.refuse_unused(rules, &refusals);
        }
        for table in &self.tables {
            self.check_keys(table, databases, &refusals);
            check_defaults(table, &refusals);
        }
        self.outline_subset(pool, databases, &now, &refusals).await?;
        self.rename(databases, &refusals);
        match refusals.lines().join("\n") {
            lines if lines.is_empty() => Ok(()),
            lines => Err(Error::fatal(format_args!(
                "Nothing was written, as the rules do not fit {}.\n{lines}",
                databases.source.endpoint
            ))),
        }
    }

    fn refuse_unused(&self, rules: &Rules, refusals: &Notes) {
        let names: Vec<_> = self.tables.iter().map(|table| table.source.table.as_str()).collect();
        let refuse = |flag: String, pattern: &str| {
            let hint = datax_job::nearest(pattern, &names)
                .map_or("check its name and case".to_owned(), |name| {
                    format!("did you mean {name}?")
                });
            refusals.add(flag, format!("matches no table that is copied; {hint}"));
        };
        for (flag, conditions) in [("--where", &rules.filters), ("--subset", &rules.seeds)] {
            for pattern in
                conditions.keys().filter(|pattern| !names.iter().any(|name| matches(pattern, name)))
            {
                refuse(format!("{flag} {pattern}"), pattern);
            }
        }
        for old in rules.renames.keys().filter(|old| !names.contains(&old.as_str())) {
            refuse(format!("--rename {old}"), old);
        }
        let covers_some = |pattern: &str, table: &SourceTable| {
            table
                .definition
                .of_kind(ItemKind::Column)
                .any(|column| covers(pattern, &table.source.table, &column.name))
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

    fn check_keys(&self, table: &SourceTable, databases: &Databases, refusals: &Notes) {
        let masks = &table.rules.masks;
        let refuse = |column: &str, cause: &str| {
            refusals.add(format!("{}.{column}", table.source.table), cause)
        };
        for columns in table.definition.unique_keys().filter_map(|key| key.columns()) {
            if columns.iter().all(|column| matches!(masks.get(column), Some(Mask::Constant(_)))) {
                refuse(
                    &columns.join(", "),
                    "is a unique key, which one constant cannot fill; use hash",
                );
            }
        }
        for (columns, parent) in table.foreign_keys(&databases.map.rules) {
            for (own, theirs) in columns.iter().zip(&parent.columns) {
                let copied = self.place_of(&parent).map(|at| &self.tables[at].rules);
                let their_kind = match copied {
                    Some(rules) => rules.kinds.get(&theirs.to_lowercase()),
                    None if masks.get(own).is_none() => None,
                    None => databases.map.rules.kind_for(&parent.table, theirs).ok().flatten(),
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

    fn rename(&mut self, databases: &Databases, refusals: &Notes) {
        let rules = &databases.map.rules;
        let renames = Renames {
            names: &rules.renames,
            database: &databases.source.database,
            case: &self.case,
        };
        for table in &mut self.tables {
            if databases.map.sources_of(&table.target).next().as_ref() != Some(&table.source) {
                refusals.add(
                    &table.source.table,
                    "would have the same name in the target as another table; rename one of them, or leave it out with --exclude",
                );
            }
            renames.apply_to_table(&mut table.definition);
        }
        for found in &mut self.objects {
            if found.object.kind == datax_mysql_schema::ObjectKind::View
                && rules.target_name(&found.object.name).is_none()
            {
                refusals.add(
                    found.object.label(),
                    "has the name that --rename gives a table; choose another",
                );
            }
            renames.apply_to_object(&mut found.object);
            found.table = found
                .table
                .take()
                .map(|table| rules.target_name(&table).unwrap_or(&table).to_owned());
        }
    }
}

impl Rules {
    async fn of_table(
        &self,
        conn: &mut Connection,
        table: &SourceTable,
        now: &str,
        refusals: &Notes,
    ) -> DbResult<TableRules> {
        let (origin, quoted) = (&table.source.table, identifier(&table.source.table));
        let (conditions, seeds) =
            (conditions_for(&self.filters, origin), conditions_for(&self.seeds, origin));
        let mut rules = TableRules {
            renamed_from: self
                .renames
                .get(origin)
                .filter(|new| *new != origin)
                .map(|_| origin.clone()),
            now: (!(conditions.is_empty() && seeds.is_empty())).then(|| now.to_owned()),
            conditions,
            ..TableRules::default()
        };
        for (flag, filter) in
            [("--where", rules.filter()), ("--subset", rules.joined(&seeds, "or"))]
        {
            let Some(filter) = filter else { continue };
            match conn.describe(&format!("SELECT 1 FROM {quoted} WHERE {filter}")).await {
                Err(error) if matches!(error.fault(), Fault::Job | Fault::Row) => {
                    refusals.add(format!("{flag} {origin}"), error.to_string())
                }
                outcome => drop(outcome?),
            }
        }
        let is_covered = |name: &str| self.would_mask(origin, name);
        if !table.definition.of_kind(ItemKind::Column).any(|column| is_covered(&column.name)) {
            return Ok(rules);
        }
        for column in TableColumn::list(conn, &quoted).await? {
            let fitting = self.kind_for(origin, &column.name).and_then(|kind| match kind {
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
        rules.masks.key = self.key;
        rules.key_check =
            self.key_check.clone().filter(|_| rules.kinds.values().any(Kind::needs_key));
        Ok(rules)
    }

    /// Whether a mask is meant for the source's `table`, should it have that `column`.
    pub fn would_mask(&self, table: &str, column: &str) -> bool {
        self.masks.keys().any(|pattern| covers(pattern, table, column))
    }

    /// A rule that names the column wins over patterns.
    fn kind_for(&self, table: &str, column: &str) -> Result<Option<&Kind>, String> {
        if let Some(kind) = self.masks.get(&format!("{table}.{}", column.to_lowercase())) {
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
fn check_defaults(table: &SourceTable, refusals: &Notes) {
    let is_masked = |column: &str| table.rules.masks.get(column).is_some();
    let derived = table.definition.derived_columns(is_masked);
    for column in table.definition.of_kind(ItemKind::Column).filter(|it| !is_masked(&it.name)) {
        if let Some(input) =
            column.default_inputs().find(|input| is_masked(input) || derived.contains(input))
        {
            refusals.add(
                format!("{}.{}", table.source.table, column.name),
                format!("could bring unmasked values, as its default is made of {input}; add a --mask for it, and --restart if it is followed"),
            );
        }
    }
}

fn covers(pattern: &str, table: &str, column: &str) -> bool {
    pattern.rsplit_once('.').is_some_and(|(tables, columns)| {
        matches(tables, table) && WildMatch::new(columns).matches(&column.to_lowercase())
    })
}

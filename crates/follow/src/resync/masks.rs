//! Keeps DDL in the source from moving masked values to where no rule hides them.

use datax_database::{SourceTable, Survey};
use datax_engine::{Error, Result};
use datax_mysql_schema::ItemKind;

use crate::apply::Replay;
use crate::exposure::NEW_TABLES;

impl Replay<'_> {
    /// Takes the masks of the `settled` tables of the survey.
    pub(super) async fn adopt_masks(
        &mut self,
        survey: &Survey,
        settled: &[&SourceTable],
    ) -> Result<()> {
        let state = &mut self.record.state;
        for table in settled {
            let is_bare = |column: &&String| table.rules.masks.get(column).is_none();
            let is_masked = |column: &str| {
                table.rules.masks.get(column).is_some()
                    || state.masks.get(&table.name).is_some_and(|masks| masks.get(column).is_some())
            };
            let held = survey.target.tables.get(&table.target);
            let derived = held.map(|held| held.definition.derived_columns(is_masked));
            let mut exposed = state.exposed.get(&table.name).into_iter().chain(&derived).flatten();
            let is_copied = |column: &str| {
                table.definition.column(column).is_some_and(|column| !column.is_generated())
            };
            let cause = if let Some(column) =
                exposed.find(|column| is_bare(column) && is_copied(column))
            {
                Some(format!(
                    "a masked column, or its table, may have been renamed to give its column {column}, or that was generated from one"
                ))
            } else if state.followed.contains_key(&table.name) {
                let known = state.columns.get(&table.name);
                let gains_column = table.definition.of_kind(ItemKind::Column).any(|column| {
                    is_bare(&&column.name)
                        && known.is_none_or(|known| !known.contains(&column.name.to_lowercase()))
                });
                let lost = state
                    .masks
                    .get(&table.name)
                    .and_then(|masks| masks.columns.keys().find(is_bare))
                    .filter(|_| gains_column);
                lost.map(|column| format!("its masked column {column} may have been renamed"))
            } else {
                let mut sensitive = state.sensitive_columns();
                sensitive.find(|column| is_bare(column) && is_copied(column)).map(|column| {
                    format!("it is new, and its column {column} is masked in another table, or was made of a masked one")
                })
            };
            if let Some(cause) = cause {
                return Err(Error::fatal(format_args!(
                    "{} could bring unmasked values, as {cause}; to follow it, add a --mask for it, and --restart",
                    self.databases.map.key(&table.source)
                )));
            }
        }
        if self.altered.is_empty() {
            state.exposed.remove(NEW_TABLES);
        }
        // A dropped table's exposed columns stay, as a new table may be the same one renamed.
        for table in settled {
            let derived =
                table.definition.derived_columns(|name| table.rules.masks.get(name).is_some());
            state.exposed.remove(&table.name);
            state.exposed.extend((!derived.is_empty()).then(|| (table.name.clone(), derived)));
            match table.rules.masks.is_empty() {
                true => state.masks.remove(&table.name),
                false => state.masks.insert(table.name.clone(), table.rules.masks.clone()),
            };
        }
        survey.record_rules().await
    }
}

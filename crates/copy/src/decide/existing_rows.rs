//! Whether an existing table's rows are kept, upserted or removed.

use std::sync::Arc;

use datax_database::TargetTable;
use datax_mysql::target::KeyedUpsert;
use datax_mysql_schema::TableDefinition;

use super::decider::Decider;
use crate::request::IfExists;
use crate::table_copy::{TableAction, TableCopy};

impl Decider<'_> {
    pub(super) fn meet_rows(
        &self,
        table: &mut TableCopy,
        existing: &TargetTable,
        refuse: &dyn Fn(&str),
    ) {
        let (request, origins) = (self.request, table.origins.clone());
        let marks = self
            .target
            .around(&table.target)
            .provenance
            .watermarks
            .iter()
            .filter(|mark| mark.table == table.target.table && request.incremental.is_some());
        // An origin column keeps a source's rows apart, whichever shard has a watermark.
        let is_apart = table.rules.origin_column.is_some() && marks.clone().next().is_some();
        let own: Vec<_> = marks.filter(|mark| mark.source == origins.own.name).collect();
        let others = &origins.others;
        let key = existing.definition.identifying_key();
        let will_upsert = match request.if_exists {
            IfExists::Upsert => existing.has_rows || request.incremental.is_some(),
            IfExists::Refuse => request.incremental.is_some(),
            IfExists::Append | IfExists::Truncate | IfExists::Repair | IfExists::Recreate => false,
        };
        if will_upsert && key.is_some() && !existing.definition.has_keys_of(&table.definition) {
            refuse(
                "has other unique keys in the target than in the source, so an upsert could double or merge its rows; make the keys alike, use --if-exists truncate, or leave it out with --exclude",
            );
        }
        match request.if_exists {
            _ if self.continued.is_some() => {
                table.upserts = self.recorded(table).is_some_and(|run| run.upserts)
            }
            IfExists::Repair if existing.has_rows || !existing.triggers.is_empty() => {
                table.action = TableAction::Adopt;
                // The caller compares it anyway.
                table.filter = request.handover.map(|_| "FALSE".to_owned());
            }
            _ if !existing.has_rows => table.action = TableAction::FoundEmpty,
            IfExists::Truncate => table.action = TableAction::Truncate,
            IfExists::Append => {}
            IfExists::Refuse if own.is_empty() && !is_apart && request.incremental.is_some() => {
                refuse(
                    "has rows in the target that no --incremental from this source table has written; add --if-exists upsert or truncate",
                );
            }
            IfExists::Refuse if own.is_empty() && !is_apart => {
                let remedy = if request.creates_missing {
                    ", or --schema-only to leave its rows alone"
                } else {
                    ""
                };
                refuse(&format!(
                    "already has rows in the target; add --if-exists append, upsert or truncate, or repair to write only what differs{remedy}"
                ))
            }
            _ if key.is_some() => table.upserts = true,
            _ if is_apart || !own.is_empty() && others.is_empty() => {
                table.action = TableAction::Truncate
            }
            _ => refuse(
                "has no primary key or NOT NULL unique key in the target, so an upsert would double its rows; add a key, use --if-exists truncate, or leave it out with --exclude",
            ),
        }
        if !table.upserts {
            return;
        }
        for held in key.iter().flatten() {
            let own = table
                .definition
                .column(&held.name)
                .and_then(|column| table.definition.collation_of(column));
            if let (Some(from), Some(to)) = (own, existing.definition.collation_of(held))
                && from != to
            {
                self.notes.add(
                    format!("{}.{}", table.name, held.name),
                    format!("is {to} in the target, not {from}, so the upsert merges any keys that only {from} tells apart"),
                );
            }
        }
        if let (Some(column), Some(incremental), [mark]) =
            (&table.tracked, &request.incremental, &own[..])
            && origins.is_repeated
            && mark.column == column.to_lowercase()
        {
            let column = table.definition.column(column);
            table.filter = column.and_then(|column| mark.condition(column, incremental.overlap));
        }
        let is_mirror = others.is_empty() && own.iter().any(|mark| mark.has_succeeded);
        table.keyed_upsert =
            self.keyed_upsert(table, &existing.definition, is_mirror).map(Arc::new);
        if table.shard.is_some() && table.keyed_upsert.is_some() {
            refuse(
                "is merged and has several unique keys, so an upsert could lose rows; use --if-exists repair or truncate",
            );
        }
    }

    fn keyed_upsert(
        &self,
        table: &TableCopy,
        held: &TableDefinition,
        is_mirror: bool,
    ) -> Option<KeyedUpsert> {
        let is_written = |name: &String| {
            table.columns.iter().any(|own| own.to_lowercase() == name.to_lowercase())
        };
        let keys: Vec<_> = held.keys_met_by(&table.definition).collect();
        let key: Vec<_> =
            held.upsert_key(&table.definition)?.iter().map(|column| column.name.clone()).collect();
        // An expression or a generated column may be made of any other.
        let plain: Option<Vec<_>> = keys
            .iter()
            .map(|key| key.columns().filter(|names| names.iter().all(is_written)))
            .collect();
        (keys.len() > 1 && key.iter().all(is_written)).then(|| KeyedUpsert {
            key,
            unique_columns: plain.map_or_else(|| table.columns.clone(), |keys| keys.concat()),
            own_columns: held
                .stored_columns()
                .into_iter()
                .filter(|name| !is_written(name))
                .collect(),
            source: self.request.databases.source.endpoint.clone(),
            source_table: table.source.quoted(),
            chosen_rows: table.rules.filter(),
            filter: table.filter.clone(),
            is_mirror,
            state: Default::default(),
        })
    }

    pub(super) fn meet_masks(
        &self,
        table: &TableCopy,
        existing: &TargetTable,
        refuse: &dyn Fn(&str),
    ) {
        if !table.starts_empty()
            && let Some(recorded) = self
                .target
                .around(&table.target)
                .provenance
                .rules
                .other_masks(&table.target.table, &table.rules)
        {
            refuse(&format!(
                "has rows that were copied with {recorded}; give the same masks and key, or use --if-exists truncate"
            ));
        }
        if !table.upserts {
            return;
        }
        let is_masked = |column: &String| table.rules.masks.get(column).is_some();
        let mut unique =
            existing.definition.unique_keys().flat_map(|key| key.columns().unwrap_or_default());
        if let Some(column) = unique
            .find(|column| table.rules.masks.get(column).is_some_and(|mask| !mask.keeps_distinct()))
        {
            refuse(&format!(
                "has a unique key on {column}, whose mask can make two values equal, so an upsert could merge rows; use --if-exists truncate"
            ));
        } else if table.keyed_upsert.as_ref().is_some_and(|upsert| upsert.key.iter().any(is_masked))
        {
            refuse(
                "has several unique keys, and the one that identifies its rows is masked, so an upsert could lose rows; use --if-exists truncate",
            );
        }
    }
}

//! Each table's definition and columns in the target, and the order of the other decisions.

use std::collections::{HashMap, HashSet};

use datax_database::state::pending::PendingDdl;
use datax_database::{SourceTable, TableOrigins, TargetTable};
use datax_mysql_client::EnumError;
use datax_mysql_client::sql::{TableName, identifier};
use datax_mysql_schema::{Item, ItemKind, Notes, ObjectKind, TableDefinition, Translator};

use super::decider::Decider;
use crate::request::IfExists;
use crate::table_copy::{TableAction, TableCopy};

/// Below this, building indexes afterwards saves less than the extra statement costs.
const LARGE_BYTES: u64 = 4 << 20;

impl Decider<'_> {
    /// The tables can be copied only if nothing is added to the `refusals`.
    /// `origins` has one entry for each of the source's tables.
    pub fn decide(
        &self,
        origins: Vec<TableOrigins>,
        mut replaced: HashMap<TableName, TargetTable>,
        refusals: &Notes,
    ) -> Vec<TableCopy> {
        let mut seen = HashSet::new();
        let mut tables = Vec::new();
        for (table, origins) in self.source.tables.iter().zip(origins) {
            let refuse = |cause: &str| refusals.add(&table.name, cause);
            let name = self.target.fold(&table.target.table);
            let mut views = self
                .target
                .around(&table.target)
                .catalog
                .objects
                .iter()
                .filter(|object| object.kind == ObjectKind::View);
            if views.any(|view| self.target.fold(&view.name) == name) {
                refuse("is a view in the target; drop it there, or leave it out with --exclude");
            } else if table.is_first() && !seen.insert(self.target.fold_table(&table.target)) {
                refuse(
                    "differs from another table only in case, which the target ignores; leave one out with --exclude",
                );
            }
            if let Some(new) = self
                .target
                .around(&table.target)
                .provenance
                .rules
                .renamed(&table.source.table)
                .filter(|new| {
                    self.request.creates_missing
                        && **new != table.target.table
                        && !self.target.tables.contains_key(&table.target)
                })
            {
                refuse(&format!("was copied as {new}; add --rename {}={new}", table.source.table));
            }
            let may_upsert =
                self.request.if_exists == IfExists::Upsert || self.request.incremental.is_some();
            if may_upsert && table.shard.is_some() && table.rules.origin_column.is_none() {
                refuse(
                    "is merged, so an upsert would let one shard's row overwrite another's; add --origin-column NAME, or use --if-exists repair",
                );
            }
            tables.push(TableCopy {
                replaces: table.is_first().then(|| replaced.remove(&table.target)).flatten(),
                ..self.table(table, origins, &refuse)
            });
        }
        if let Some(incremental) = &self.request.incremental
            && tables.iter().all(|table| {
                table.definition.column(&incremental.column).is_none_or(|column| !is_date(column))
            })
        {
            refusals.add(
                "--incremental",
                format!(
                    "no chosen table has a DATE, DATETIME or TIMESTAMP column {}; check its name",
                    incremental.column
                ),
            );
        }
        tables
    }

    fn table(
        &self,
        source: &SourceTable,
        origins: TableOrigins,
        refuse: &dyn Fn(&str),
    ) -> TableCopy {
        let (name, existing) = (&source.name, self.target.tables.get(&source.target));
        let earlier_pending = self
            .target
            .around(&source.target)
            .pending
            .get(&source.target.table)
            .copied()
            .filter(|_| existing.is_some());
        let is_ours = existing.is_none()
            || earlier_pending == Some(PendingDdl::KeysAndTriggers)
            || self.continued.is_some();
        let discarded = Notes::default();
        let notes = if is_ours { self.notes } else { &discarded };
        let definition = Translator { from: &self.source.dialect, to: &self.target.dialect, notes }
            .table(name, &source.definition);
        let held = existing.map_or(&definition, |table| &table.definition);
        if self.needs_innodb && held.engine() != "innodb" {
            refuse(
                "is not InnoDB, so its rows cannot commit together with the ledger of --resume; leave out the flag, or the table with --exclude",
            );
        }
        let documents =
            definition.of_kind(ItemKind::Column).filter(|column| column.type_name() == "json");
        for column in documents.filter(|column| !column.is_generated() && !self.request.schema_only)
        {
            self.notes.add(
                format!("{name}.{}", column.name),
                "travels as text: each document prints as in the source, but a date or binary value that SQL has put in it becomes a string",
            );
        }
        if let Some(incremental) = &self.request.incremental
            && source.rules.masks.get(&incremental.column).is_some()
        {
            refuse(&format!(
                "its column {} is masked, and the watermark of --incremental would show its values; use another column",
                incremental.column
            ));
        }
        let has_key = held.identifying_key().is_some();
        let mut table = TableCopy {
            source: source.source.clone(),
            target: source.target.clone(),
            name: name.clone(),
            quoted: self.request.databases.target.quote(&source.target),
            shard: source.shard.clone(),
            // Another server may add rows under its label at any time.
            own_rows: existing
                .filter(|held| {
                    held.has_other_rows || self.request.databases.map.rules.label().is_some()
                })
                .and_then(|held| held.own_rows.clone()),
            origins,
            replaces: None,
            rules: source.rules.clone(),
            bytes: source.bytes,
            columns: definition.stored_columns(),
            exact_selections: exact_selections(&definition, held),
            action: TableAction::KeepRows,
            upserts: false,
            tracked: self.tracked_column(name, &definition, has_key),
            filter: None,
            pending_ddl: earlier_pending,
            gets_triggers_later: false,
            triggers_to_drop: Vec::new(),
            to_restore: Vec::new(),
            keyed_upsert: None,
            definition,
        };
        match existing {
            None => self.create(&mut table, refuse),
            Some(existing) if self.request.schema_only => {
                self.restore_triggers(&mut table, existing);
                self.complete(&mut table, existing);
            }
            Some(existing) => {
                self.fit_columns(&mut table, &existing.definition, refuse);
                self.meet_rows(&mut table, existing, refuse);
                self.meet_masks(&table, existing, refuse);
                self.meet_triggers(&mut table, existing, refuse);
                self.restore_triggers(&mut table, existing);
                self.complete(&mut table, existing);
            }
        }
        table.gets_triggers_later = table.pending_ddl.is_some()
            && self.copies_triggers(&source.target)
            || !table.to_restore.is_empty();
        table
    }

    fn create(&self, table: &mut TableCopy, refuse: &dyn Fn(&str)) {
        if let Some(setting) = self.target.dialect.setting_against(&table.definition) {
            refuse(&format!(
                "has no primary key; to let it in, turn {setting} off in the target, or leave it out with --exclude"
            ));
        }
        let mut first = table.definition.clone();
        let shards = table.shard.as_ref().map_or(1, |shard| shard.count as u64);
        if table.bytes * shards >= LARGE_BYTES
            && !self.request.schema_only
            && first.engine() == "innodb"
        {
            first.items.retain(|item| !self.can_wait(table, item));
        }
        let has_triggers = self.copies_triggers(&table.target);
        table.pending_ddl = (has_triggers || first.items.len() < table.definition.items.len())
            .then_some(PendingDdl::KeysAndTriggers);
        table.action = TableAction::Create(first);
    }

    /// Unique keys stay, so that a collision stops the copy at its row.
    fn can_wait(&self, table: &TableCopy, item: &Item) -> bool {
        let foreign_keys = self
            .source
            .tables
            .iter()
            .flat_map(|other| other.definition.of_kind(ItemKind::ForeignKey));
        let mut references = foreign_keys
            .filter_map(Item::reference)
            .filter(|reference| reference.table == table.target.table);
        let first_column = item.columns().and_then(|names| names.into_iter().next());
        match item.kind {
            // MariaDB takes a cascading one beside a stored generated column only in CREATE TABLE.
            ItemKind::ForeignKey => {
                !table.definition.of_kind(ItemKind::Column).any(Item::is_generated)
            }
            ItemKind::Key => {
                !table.definition.counts_on(item)
                    && !references
                        .any(|reference| reference.columns.first() == first_column.as_ref())
            }
            _ => false,
        }
    }

    fn fit_columns(&self, table: &mut TableCopy, held: &TableDefinition, refuse: &dyn Fn(&str)) {
        table.columns.clear();
        let derived =
            table.definition.derived_columns(|name| table.rules.masks.get(name).is_some());
        for column in table.definition.of_kind(ItemKind::Column) {
            let subject = format!("{}.{}", table.name, column.name);
            match (held.column(&column.name).map(Item::is_generated), column.is_generated()) {
                (Some(false), true) if derived.contains(&column.name.to_lowercase()) => {
                    refuse(&format!(
                        "would get the source's values of the generated column {}, which no mask hides; make it generated in the target too, or drop it there",
                        column.name
                    ))
                }
                (Some(false), _) => table.columns.push(column.name.clone()),
                (Some(true), true) => {}
                (Some(true), false) => {
                    self.notes.add_loss(subject, "not copied, as the target generates it")
                }
                (None, true) => self.notes.add_loss(
                    subject,
                    "left out, as the table exists without this generated column",
                ),
                (None, false) => {
                    table.columns.push(column.name.clone());
                    refuse(&format!(
                        "the target's table lacks the column {}; add it there, or drop the table",
                        column.name
                    ))
                }
            }
        }
    }

    fn tracked_column(
        &self,
        table: &str,
        definition: &TableDefinition,
        has_key: bool,
    ) -> Option<String> {
        let wanted = &self.request.incremental.as_ref()?.column;
        let remark = match definition.column(wanted) {
            _ if !has_key => {
                "emptied and copied whole each time, for want of a primary key or NOT NULL unique key".to_owned()
            }
            Some(column) if is_date(column) => return Some(column.name.clone()),
            _ => format!("upserted whole each time, for want of a DATE, DATETIME or TIMESTAMP column {wanted}"),
        };
        self.notes.add(table, remark);
        None
    }
}

/// By column, what to select where the member `''` makes the text of an ENUM or a SET ambiguous.
fn exact_selections(own: &TableDefinition, held: &TableDefinition) -> Vec<(String, String)> {
    let selection = |column: &Item| {
        let held =
            held.column(&column.name).filter(|held| held.type_name() == column.type_name())?;
        let (name, members) =
            (identifier(&column.name), |it: &Item| EnumError::among(&it.members().join(",")));
        let sql = match column.type_name().as_str() {
            "enum" if members(column).is_ambiguous || members(held).is_ambiguous => {
                format!("IF({name} + 0 = 0, '{}', {name})", members(held).marker)
            }
            // A server reads text that is no member as the SET's bits.
            "set" if members(column).is_ambiguous && column.members() == held.members() => {
                format!("IF({name} + 0 = 0, '', CONCAT('+', CAST({name} AS UNSIGNED)))")
            }
            _ => return None,
        };
        Some((column.name.clone(), sql))
    };
    own.of_kind(ItemKind::Column).filter_map(selection).collect()
}

fn is_date(column: &Item) -> bool {
    ["date", "datetime", "timestamp"].contains(&column.type_name().as_str())
}

//! How each table is copied, or why the copy is refused. Nothing here touches a server.

use std::collections::HashSet;
use std::sync::Arc;

use datax_mysql::ledger::{RecordedTable, RecordedTables};
use datax_mysql::target::KeyedUpsert;
use datax_mysql_client::sql::identifier;
use datax_mysql_schema::{Item, ItemKind, Notes, Object, ObjectKind, TableDefinition, Translator};

use crate::objects::LACKING;
use crate::pending::PendingDdl;
use crate::request::{IfExists, Request};
use crate::rules::TableRules;
use crate::source::{Source, SourceTable};
use crate::target::{Target, TargetTable};

/// Below this, building indexes afterwards saves less than the extra statement costs.
const LARGE_BYTES: u64 = 4 << 20;

pub struct TableCopy {
    /// In the target, and in the source.
    pub name: String,
    pub origin: String,
    pub rules: TableRules,
    pub bytes: u64,
    /// The source's, as the target would have it.
    pub definition: TableDefinition,
    pub columns: Vec<String>,
    pub action: TableAction,
    pub upserts: bool,
    /// The column that has the watermark, and the rows that have changed by it.
    pub tracked: Option<String>,
    pub filter: Option<String>,
    pub pending_ddl: Option<PendingDdl>,
    /// Whether triggers are created on it after the rows.
    pub gets_triggers_later: bool,
    /// The target's triggers that are the source's too, to be dropped until the rows are in.
    pub triggers_to_drop: Vec<Object>,
    /// Those, and any that an earlier copy has dropped. The copy fails unless it creates them all.
    pub to_restore: Vec<Object>,
    /// Present if it upserts, and a row can meet another in a second unique key.
    pub keyed_upsert: Option<Arc<KeyedUpsert>>,
}

pub enum TableAction {
    /// Without the keys that are added after the rows.
    Create(TableDefinition),
    Truncate,
    FoundEmpty,
    KeepRows,
}

pub struct Decider<'a> {
    pub request: &'a Request,
    pub source: &'a Source,
    pub target: &'a Target,
    pub notes: &'a Notes,
    pub needs_innodb: bool,
    /// The run that this one continues, whose rows are those in the target.
    pub continued: Option<&'a RecordedTables>,
}

impl TableCopy {
    /// The condition for the source's rows that the run reads.
    pub fn read_filter(&self) -> Option<String> {
        self.rules
            .filter()
            .into_iter()
            .chain(self.filter.clone())
            .reduce(|one, other| format!("({one} and {other})"))
    }

    pub fn starts_empty(&self) -> bool {
        !matches!(self.action, TableAction::KeepRows)
    }

    /// Whether another copy may add rows to it meanwhile, as the two cannot spoil each other's work.
    pub fn can_be_shared(&self, request: &Request) -> bool {
        let has_key = self.upserts || self.definition.identifying_key().is_some();
        !request.needs_tables_alone()
            && (request.if_exists == IfExists::Append || has_key)
            && !matches!(self.action, TableAction::Truncate)
            && !self.gets_triggers_later
    }
}

impl Decider<'_> {
    /// The tables can be copied only if nothing is added to the `refusals`.
    pub fn decide(&self, refusals: &Notes) -> Vec<TableCopy> {
        let mut seen = HashSet::new();
        let mut tables = Vec::new();
        for table in &self.source.tables {
            let refuse = |cause: &str| refusals.add(&table.name, cause);
            let name = self.target.fold(&table.name);
            let mut views =
                self.target.listing.objects.iter().filter(|object| object.kind == ObjectKind::View);
            if views.any(|view| self.target.fold(&view.name) == name) {
                refuse("is a view in the target; drop it there, or leave it out with --exclude");
            } else if !seen.insert(name) {
                refuse(
                    "differs from another table only in case, which the target ignores; leave one out with --exclude",
                );
            }
            if let Some(new) = self.target.recorded_rules.renamed(&table.origin).filter(|new| {
                self.request.creates_missing
                    && **new != table.name
                    && !self.target.tables.contains_key(&table.name)
            }) {
                refuse(&format!("was copied as {new}; add --rename {}={new}", table.origin));
            }
            tables.push(self.table(table, &refuse));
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

    fn table(&self, source: &SourceTable, refuse: &dyn Fn(&str)) -> TableCopy {
        let (name, existing) = (&source.name, self.target.tables.get(&source.name));
        let earlier_pending = self.target.pending.get(name).copied().filter(|_| existing.is_some());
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
                "travels as text, so a DECIMAL, date or binary value that SQL has put in a document becomes a plain JSON number or string",
            );
        }
        let has_key = held.identifying_key().is_some();
        let mut table = TableCopy {
            name: name.clone(),
            origin: source.origin.clone(),
            rules: source.rules.clone(),
            bytes: source.bytes,
            columns: definition.stored_columns(),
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
        let gets_triggers = self.source_triggers(name).next().is_some()
            && self.request.withholds_triggers().is_none();
        table.gets_triggers_later =
            table.pending_ddl.is_some() && gets_triggers || !table.to_restore.is_empty();
        table
    }

    /// Has an existing table get what it lacks, or lists that as lost.
    fn complete(&self, table: &mut TableCopy, existing: &TargetTable) {
        let lacks_trigger = self
            .source_triggers(&table.name)
            .any(|own| existing.triggers.iter().all(|held| held.name != own.name));
        self.list_unmendable(table, existing);
        let keys: Vec<_> =
            table.definition.keys_missing_in(&existing.definition).map(Item::label).collect();
        if self.request.creates_missing && (lacks_trigger || !keys.is_empty()) {
            table.pending_ddl = Some(PendingDdl::KeysAndTriggers);
        } else if table.pending_ddl != Some(PendingDdl::KeysAndTriggers) && !self.request.follows {
            keys.iter()
                .for_each(|key| self.notes.add_loss(format!("{} ({key})", table.name), LACKING));
        }
    }

    /// What `--create-missing` cannot give an existing table, as that would replace its own or test its rows.
    fn list_unmendable(&self, table: &TableCopy, existing: &TargetTable) {
        let held = &existing.definition;
        let lose = |subject: String| {
            self.notes
                .add_loss(subject, "is missing or different in the target's table; `datax-rs verify` prints the statement that mends it")
        };
        let is_index = |item: &&Item| {
            matches!(item.kind, ItemKind::PrimaryKey | ItemKind::UniqueKey | ItemKind::Key)
        };
        let folded = |key: &Item| key.columns().map(|names| names.join(",").to_lowercase());
        let differs = |key: &&Item| {
            held.of_kind(key.kind).any(|theirs| {
                theirs.name == key.name
                    && folded(theirs) != folded(key)
                    && held.column("my_row_id").is_none()
            })
        };
        table
            .definition
            .items
            .iter()
            .filter(is_index)
            .filter(differs)
            .for_each(|key| lose(format!("{} ({})", table.name, key.label())));
        // Servers name and print checks in their own ways, so only having none is certain.

        if !held.has_checks()
            && (self.target.dialect.is_mariadb || self.target.dialect.is_mysql_from((8, 0, 16)))
        {
            table
                .definition
                .of_kind(ItemKind::Check)
                .for_each(|check| lose(format!("{} ({})", table.name, check.label())));
        }
        for own in self.source_triggers(&table.name) {
            if existing
                .triggers
                .iter()
                .any(|theirs| theirs.name == own.name && !own.is_like(theirs))
            {
                self.notes.add(
                    own.label(),
                    "left as the target has it, which may differ from the source's",
                );
            }
        }
    }

    fn create(&self, table: &mut TableCopy, refuse: &dyn Fn(&str)) {
        if let Some(setting) = self.target.dialect.setting_against(&table.definition) {
            refuse(&format!(
                "has no primary key; to let it in, turn {setting} off in the target, or leave it out with --exclude"
            ));
        }
        let mut first = table.definition.clone();
        if table.bytes >= LARGE_BYTES && !self.request.schema_only && first.engine() == "innodb" {
            first.items.retain(|item| !self.can_wait(table, item));
        }
        let has_triggers = self.source_triggers(&table.name).next().is_some()
            && self.request.withholds_triggers().is_none();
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
            .filter(|reference| reference.table == table.name);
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
        for column in table.definition.of_kind(ItemKind::Column) {
            let subject = format!("{}.{}", table.name, column.name);
            match (held.column(&column.name).map(Item::is_generated), column.is_generated()) {
                (Some(false), true) if !table.rules.masks.is_empty() => refuse(&format!(
                    "would get the source's values of the generated column {}, which no mask hides; make it generated in the target too, or drop it there",
                    column.name
                )),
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

    fn meet_rows(&self, table: &mut TableCopy, existing: &TargetTable, refuse: &dyn Fn(&str)) {
        let (request, source) = (self.request, self.request.source.endpoint.to_string());
        let marks = self
            .target
            .watermarks
            .iter()
            .filter(|mark| mark.table == table.name && request.incremental.is_some());
        let (own, others): (Vec<_>, Vec<_>) = marks.partition(|mark| mark.source == source);
        let key = existing.definition.identifying_key();
        let will_upsert = match request.if_exists {
            IfExists::Upsert => existing.has_rows || request.incremental.is_some(),
            IfExists::Refuse => request.incremental.is_some(),
            IfExists::Append | IfExists::Truncate | IfExists::Recreate => false,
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
            _ if !existing.has_rows => table.action = TableAction::FoundEmpty,
            IfExists::Truncate => table.action = TableAction::Truncate,
            IfExists::Append => {}
            IfExists::Refuse if own.is_empty() && request.incremental.is_some() => {
                refuse(
                    "has rows in the target that no --incremental from this URL has written; add --if-exists upsert or truncate",
                );
            }
            IfExists::Refuse if own.is_empty() => {
                let remedy = if request.creates_missing {
                    ", or --schema-only to leave its rows alone"
                } else {
                    ""
                };
                refuse(&format!(
                    "already has rows in the target; add --if-exists append, upsert or truncate{remedy}"
                ))
            }
            _ if key.is_some() => table.upserts = true,
            _ if !own.is_empty() && others.is_empty() => table.action = TableAction::Truncate,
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
            && mark.column == column.to_lowercase()
        {
            let column = table.definition.column(column);
            table.filter = column.and_then(|column| mark.condition(column, incremental.overlap));
        }
        table.keyed_upsert =
            self.keyed_upsert(table, &existing.definition, !others.is_empty()).map(Arc::new);
    }

    fn keyed_upsert(
        &self,
        table: &TableCopy,
        held: &TableDefinition,
        has_other_sources: bool,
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
            source: self.request.source.endpoint.clone(),
            source_table: identifier(&table.origin),
            chosen_rows: table.rules.filter(),
            filter: table.filter.clone(),
            has_other_sources,
            state: Default::default(),
        })
    }

    fn meet_masks(&self, table: &TableCopy, existing: &TargetTable, refuse: &dyn Fn(&str)) {
        if !table.starts_empty()
            && let Some(recorded) =
                self.target.recorded_rules.other_masks(&table.name, &table.rules)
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

    fn meet_triggers(&self, table: &mut TableCopy, existing: &TargetTable, refuse: &dyn Fn(&str)) {
        let is_sources =
            |held: &Object| self.source_triggers(&table.name).any(|own| own.is_like(held));
        let has_all_rows = self.recorded(table).is_some_and(|run| run.is_complete);
        if existing.triggers.is_empty() || self.request.fire_triggers || has_all_rows {
        } else if table.starts_empty()
            && self.request.withholds_triggers().is_none()
            && existing.triggers.iter().all(is_sources)
        {
            table.triggers_to_drop.clone_from(&existing.triggers);
        } else if self.request.follows {
            refuse(
                "has triggers in the target, which would change or double the followed rows; drop them, and the cutover creates the source's",
            );
        } else {
            refuse(
                "has triggers in the target, which could change or double the copied rows; drop them, or add --fire-triggers",
            );
        }
    }

    fn restore_triggers(&self, table: &mut TableCopy, existing: &TargetTable) {
        table.to_restore = match self.target.dropped_triggers.get(&table.name) {
            Some(recorded) => recorded.clone(),
            // A copy that kept no record of them dropped the source's.
            None if table.pending_ddl == Some(PendingDdl::Triggers) => {
                self.source_triggers(&table.name).cloned().collect()
            }
            None => Vec::new(),
        };
        table
            .to_restore
            .retain(|dropped| existing.triggers.iter().all(|held| held.name != dropped.name));
        table.to_restore.extend(table.triggers_to_drop.iter().cloned());
        if !table.to_restore.is_empty() {
            table.pending_ddl.get_or_insert(PendingDdl::Triggers);
        }
    }

    fn recorded(&self, table: &TableCopy) -> Option<&RecordedTable> {
        self.continued?.get(&identifier(&table.name))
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

    fn source_triggers(&self, table: &str) -> impl Iterator<Item = &Object> {
        self.source
            .objects
            .iter()
            .filter(move |found| found.table.as_deref() == Some(table))
            .map(|found| &found.object)
    }
}

fn is_date(column: &Item) -> bool {
    ["date", "datetime", "timestamp"].contains(&column.type_name().as_str())
}

//! The keys, checks and triggers that an existing table lacks.

use datax_database::TargetTable;
use datax_database::state::pending::PendingDdl;
use datax_mysql_schema::{Item, ItemKind};

use super::decider::Decider;
use crate::objects::LACKING;
use crate::table_copy::TableCopy;

impl Decider<'_> {
    /// Has an existing table get what it lacks, or lists that as lost.
    pub(super) fn complete(&self, table: &mut TableCopy, existing: &TargetTable) {
        let lacks_trigger = self
            .source
            .triggers_on(&table.target)
            .any(|own| existing.triggers.iter().all(|held| held.name != own.name));
        self.list_unmendable(table, existing);
        let keys: Vec<_> =
            table.definition.keys_missing_in(&existing.definition).map(Item::label).collect();
        if self.request.creates_missing && (lacks_trigger || !keys.is_empty()) {
            table.pending_ddl = Some(PendingDdl::KeysAndTriggers);
        } else if table.pending_ddl != Some(PendingDdl::KeysAndTriggers)
            && self.request.handover.is_none()
        {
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
        // The first copy has said why the target cannot have these, and the next must not hide that.
        let is_finished = table.pending_ddl.is_none() && self.continued.is_none();
        for own in self.source.tables.iter().filter(|own| is_finished && own.source == table.source)
        {
            let mut left_out = own.definition.clone();
            left_out.items = own.definition.keys_missing_in(&table.definition).cloned().collect();
            for key in left_out.keys_missing_in(held) {
                let subject = format!("{} ({})", table.name, key.label());
                self.notes.add_loss(subject, "missing in the target, which cannot have it");
            }
        }
        // Servers name and print checks in their own ways, so only having none is certain.
        if !held.has_checks()
            && (self.target.dialect.is_mariadb || self.target.dialect.is_mysql_from((8, 0, 16)))
        {
            table
                .definition
                .of_kind(ItemKind::Check)
                .for_each(|check| lose(format!("{} ({})", table.name, check.label())));
        }
        for own in self.source.triggers_on(&table.target) {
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
}

//! Which of an existing table's triggers are dropped for the load, and created again after it.

use datax_database::TargetTable;
use datax_database::state::pending::PendingDdl;
use datax_mysql_schema::Object;

use super::decider::Decider;
use crate::table_copy::TableCopy;

impl Decider<'_> {
    pub(super) fn meet_triggers(
        &self,
        table: &mut TableCopy,
        existing: &TargetTable,
        refuse: &dyn Fn(&str),
    ) {
        let is_sources =
            |held: &Object| self.source.triggers_on(&table.target).any(|own| own.is_like(held));
        let has_all_rows = self.recorded(table).is_some_and(|run| run.is_complete);
        if existing.triggers.is_empty() || self.request.fire_triggers || has_all_rows {
        } else if table.is_adopted() && existing.triggers.iter().all(is_sources) {
            // A repair drops them while it writes, and a follower until the cutover.
        } else if table.starts_empty()
            && self.request.withholds_triggers().is_none()
            && existing.triggers.iter().all(is_sources)
        {
            table.triggers_to_drop.clone_from(&existing.triggers);
        } else if let Some(handover) = self.request.handover {
            refuse(handover.target_triggers);
        } else {
            refuse(
                "has triggers in the target, which could change or double the copied rows; drop them, or add --fire-triggers",
            );
        }
    }

    pub(super) fn restore_triggers(&self, table: &mut TableCopy, existing: &TargetTable) {
        table.to_restore = match self.target.dropped_triggers(&table.target) {
            Some(recorded) => recorded.clone(),
            // A copy that kept no record of them dropped the source's.
            None if table.pending_ddl == Some(PendingDdl::Triggers) => {
                self.source.triggers_on(&table.target).cloned().collect()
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
}

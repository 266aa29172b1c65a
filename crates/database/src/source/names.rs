//! The target's names for the source's tables and databases: that they are distinct, and that foreign keys follow them.

use std::collections::{BTreeMap, HashMap};

use datax_mysql_client::sql::TableName;
use datax_mysql_schema::{ItemKind, Notes, ObjectKind};

use super::{Source, SourceDatabase, SourceTable};
use crate::patterns::Named;
use crate::table_map::TableMap;

impl Source {
    /// Only a rule that names them all may give several tables or databases one name.
    pub(crate) fn check_names(&self, map: &TableMap, refusals: &Notes) {
        let is_ambiguous = |rules: &BTreeMap<String, String>, name: Named<'_>, new: &str| {
            !rules.keys().any(|old| name.is(old))
                && rules.iter().any(|(old, other)| other != new && name.matches(old))
        };
        const AMBIGUOUS: &str =
            "matches several patterns with different new names; add a rule that names it";
        for SourceDatabase { name, target, .. } in &self.databases {
            if map.is_displaced_database(name) {
                refusals.add(map.database_label(name), format!("has the name that --rename-database gives another; leave it out with --databases, or merge the two by adding --rename-database {name}={name}"));
            } else if is_ambiguous(
                &map.rules.database_renames,
                Named { database: None, name },
                target,
            ) {
                refusals.add(map.database_label(name), AMBIGUOUS);
            }
        }
        for SourceTable { source, target, .. } in &self.tables {
            if map.is_displaced(source) {
                refusals.add(map.key(source), "would have the same name in the target as another table; rename one of them, or leave it out with --exclude");
            } else if is_ambiguous(&map.rules.renames, map.named(source), &target.table) {
                refusals.add(map.key(source), AMBIGUOUS);
            }
        }
        for found in self.objects.iter().filter(|found| {
            found.object.kind == ObjectKind::View && map.is_displaced(&found.source_name())
        }) {
            refusals.add(found.object.label(), "has the name that --rename gives a table; choose another, or leave it out with --exclude");
        }
    }

    pub(crate) fn redirect_foreign_keys(&mut self, map: &TableMap) {
        let fold = |name: &TableName| self.case.fold_table(name);
        let targets: HashMap<_, _> =
            self.tables.iter().map(|table| (fold(&table.source), table.target.clone())).collect();
        for table in &mut self.tables {
            for key in
                table.definition.items.iter_mut().filter(|item| item.kind == ItemKind::ForeignKey)
            {
                let Some(parent) = key.reference().map(|parent| parent.parent_of(&table.source))
                else {
                    continue;
                };
                if let Some(new) =
                    targets.get(&fold(&parent)).cloned().or_else(|| map.target_name(&parent))
                {
                    key.redirect(&new, &table.target.database);
                }
            }
        }
    }
}

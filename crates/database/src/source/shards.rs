//! Gives the shards of a table one definition, or refuses them.

use std::collections::{BTreeMap, HashMap};

use datax_mysql_client::sql::{TableName, utf8_literal};
use datax_mysql_schema::{ItemKind, Notes, ObjectKind, TableDefinition};

use super::{Shard, Source, SourceObject, SourceTable};
use crate::databases::Databases;
use crate::table_map::TableMap;

impl Source {
    /// Call once the foreign keys have the target's names. Only a follower takes shards that a
    /// migration has reached in part.
    pub(crate) fn merge_shards(&mut self, databases: &Databases, refusals: &Notes) {
        let (map, mut groups) = (&databases.map, BTreeMap::<_, Vec<&mut SourceTable>>::new());
        for table in &mut self.tables {
            groups.entry(table.target.clone()).or_default().push(table);
        }
        groups.retain(|_, shards| shards.iter().any(|table| map.is_shard(&table.source)));
        for shards in groups.values_mut() {
            shards.sort_by(|one, other| one.source.cmp(&other.source));
            merge(shards, databases, refusals);
        }
        // The unique keys of each table that gets the origin column, as they are without it.
        let with_origin =
            groups.iter().filter(|(_, shards)| shards[0].rules.origin_column.is_some());
        let unique = |table: &TableDefinition| {
            Vec::from_iter(table.unique_keys().filter_map(|key| key.columns()))
        };
        let parents = HashMap::from_iter(
            with_origin.map(|(name, shards)| (name.clone(), unique(&shards[0].definition))),
        );
        self.tables.iter_mut().for_each(|table| add_origin(table, &parents, map, refusals));
    }

    /// Leaves out the objects that would mean something else in the target. Call while they have the
    /// source's names.
    pub(crate) fn leave_out_objects_of_shards(&mut self, map: &TableMap) {
        let fold = |name: &TableName| self.case.fold_table(name);
        let shards: HashMap<_, _> = self
            .tables
            .iter()
            .filter(|table| table.shard.is_some())
            .map(|table| (fold(&table.source), table))
            .collect();
        let mut holders = HashMap::<_, usize>::new();
        self.objects
            .iter()
            .for_each(|found| *holders.entry(found.object.label()).or_default() += 1);
        let is_in_all = |found: &SourceObject| {
            let merged = self.databases.iter().filter(|database| {
                Some(database.target.as_str()) == map.target_database(&found.database)
            });
            holders[&found.object.label()] >= merged.count()
        };
        let cause = |found: &SourceObject| {
            let tables = found.object.tables();
            // A join or a write by the old key would meet other shards' rows.
            let uses_keys = found.object.kind != ObjectKind::View || tables.len() > 1;
            let mut named = tables
                .into_iter()
                .filter_map(|table| shards.get(&fold(&table.in_database(&found.database))));
            named.find_map(|table| {
                let is_one_of_many = map.is_merged_by_name(&table.source)
                    || table.source.database != found.database && map.is_merged(&table.source)
                    || !is_in_all(found);
                match () {
                    () if is_one_of_many => Some(format!(
                        "names the shard {}, and would reach the rows of all",
                        map.key(&table.source)
                    )),
                    () if uses_keys && table.rules.origin_column.is_some() => {
                        Some("knows nothing of the origin column".to_owned())
                    }
                    () => None,
                }
            })
        };
        self.objects.retain(|found| {
            let cause = (!shards.is_empty()).then(|| cause(found)).flatten();
            let label = found.object.kind.label(&map.key(&found.source_name()));
            let remark = |cause| format!("left out, as it {cause}; write it anew for the target, and leave this one out with --exclude");
cause.map(|cause| self.unmergeable.push((label, remark(cause)))).is_none()
        });
    }
}

impl SourceTable {
    /// Makes room for what other servers have added to the `held` table.
    pub(crate) fn share_with_servers(&mut self, held: &TableDefinition) {
        let Some(shard) = &mut self.shard else { return };
        self.definition.gain_parts_of(held);
        let known = Vec::from_iter(
            shard.columns.iter().chain(shard.constants.iter().map(|(name, _)| name)).cloned(),
        );
        shard.constants.extend(self.definition.fillers(&known));
    }
}

/// The `shards` are in the order of their names.
fn merge(shards: &mut [&mut SourceTable], databases: &Databases, refusals: &Notes) {
    let (map, count) = (&databases.map, shards.len());
    let (mut definition, mut rules) = (shards[0].definition.clone(), shards[0].rules.clone());
    // Most shards are alike, so each is compared only with the first of each kind.
    let mut kinds = vec![&*shards[0]];
    for shard in &shards[1..] {
        let clash = |other: &&SourceTable| match databases.is_continued {
            true => Some((map.key(&other.source), other.definition.conflict(&shard.definition)?)),
            false => {
                Some((map.key(&other.source), other.definition.difference(&shard.definition)?))
            }
        };
        if let Some((other, part)) = kinds.iter().find_map(clash) {
            refusals.add(map.key(&shard.source), format!("differs from {other} in its {part}, and both are shards of {}; make them alike, or leave one out with --exclude", shard.name));
        } else if kinds.iter().all(|other| other.definition.difference(&shard.definition).is_some())
        {
            kinds.push(shard);
        }
        let is_shared = |column: &&String| {
            definition.column(column).is_some() && shard.definition.column(column).is_some()
        };
        if let Some(column) = rules
            .kinds
            .keys()
            .chain(shard.rules.kinds.keys())
            .filter(is_shared)
            .find(|column| rules.kinds.get(*column) != shard.rules.kinds.get(*column))
        {
            refusals.add(map.key(&shard.source), format!("has another mask on {column} than the other shards of {}; give one pattern for all", shard.name));
        }
        definition.widen(&shard.definition);
        rules.kinds.extend(shard.rules.kinds.clone());
        rules.masks.columns.extend(shard.rules.masks.columns.clone());
        rules.key_check = rules.key_check.or(shard.rules.key_check.clone());
    }
    let origin_column = shards
        .iter()
        .find_map(|table| map.origin_column(&table.source))
        .map(|column| column.name.clone());
    for (at, table) in shards.iter_mut().enumerate() {
        let columns = Vec::from_iter(
            table.definition.of_kind(ItemKind::Column).map(|column| column.name.clone()),
        );
        table.shard = Some(Shard {
            is_first: at == 0,
            count,
            has_label: map.rules.label().is_some(),
            constants: definition.fillers(&columns),
            columns,
        });
        (table.definition, table.rules.origin_column) = (definition.clone(), origin_column.clone());
        (table.rules.kinds, table.rules.masks, table.rules.key_check) =
            (rules.kinds.clone(), rules.masks.clone(), rules.key_check.clone());
    }
}

/// A foreign key to one of the `parents` holds only if both tables have the same label.
fn add_origin(
    table: &mut SourceTable,
    parents: &HashMap<TableName, Vec<Vec<String>>>,
    map: &TableMap,
    refusals: &Notes,
) {
    let Some(column) = map.rules.origin_column() else { return };
    let (definition, mut lost_keys) = (&mut table.definition, Vec::new());
    if let Some(shard) = table.shard.as_mut().filter(|_| table.rules.origin_column.is_some()) {
        if definition.column(&column.name).is_some() {
            refusals.add(
                map.key(&table.source),
                format!("has a column {} already; give --origin-column another name", column.name),
            );
        }
        definition.add_origin_column(&column.name);
        shard.constants.push((column.name.clone(), utf8_literal(&column.value(&table.source))));
    }
    for at in (0..definition.items.len()).rev() {
        let key = &definition.items[at];
        let Some(parent) = key.reference().filter(|_| key.kind == ItemKind::ForeignKey) else {
            continue;
        };
        let Some(unique) = parents.get(&parent.parent_of(&table.target)) else { continue };
        if column.label.is_some() && !key.clears_columns() && unique.contains(&parent.columns) {
            definition.tie_to_origin(at, &column.name);
        } else {
            lost_keys.push((
                definition.items.remove(at).label(),
                parent.acts_on_delete || parent.acts_on_update,
            ));
        }
    }
    table.lost_keys = lost_keys;
}

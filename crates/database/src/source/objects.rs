//! The source's views, routines, triggers and events: which are chosen, and their names in the target.

use std::collections::{BTreeMap, HashMap};

use datax_engine::Result;
use datax_mysql_client::Fault;
use datax_mysql_client::sql::TableName;
use datax_mysql_schema::{
    ListedObject, Notes, Object, ObjectKind, Relocation, Renames, Translator,
};

use super::{Source, SourceObject, SourceTable};
use crate::pool::Pool;
use crate::table_map::TableMap;
use crate::target::Target;

/// Each of the `listed` comes with its database. Also gives the labels of those that cannot be read.
pub async fn read(
    pool: &Pool,
    listed: Vec<(String, ListedObject)>,
    tables: &[SourceTable],
    map: &TableMap,
    notes: &Notes,
) -> Result<(Vec<SourceObject>, Vec<String>)> {
    let targets: HashMap<_, _> =
        tables.iter().map(|table| (&table.source, &table.target)).collect();
    let with_table = |(database, object): (String, ListedObject)| {
        let table = match &object.table {
            Some(table) => Some((*targets.get(&TableName::new(&database, table))?).clone()),
            None => None,
        };
        Some((TableName::new(&database, &object.name), object.kind, table))
    };
    let is_chosen =
        |name: &TableName, is_trigger: bool| map.chooses(name) || is_trigger && !map.excludes(name);
    let reading =
        pool.each(listed.into_iter().filter_map(with_table), async |conn, (name, kind, table)| {
            conn.enter(&name.database).await?;
            let label = kind.label(&map.key(&name));
            match Object::fetch(conn, kind, &name.table).await {
                Ok(object) => {
                    return Ok(Ok(SourceObject { object, database: name.database, table }));
                }
                Err(error) if error.fault() != Fault::Job => return Err(error.into()),
                Err(error) if is_chosen(&name, table.is_some()) => {
                    notes.add_loss(&label, format!("left out: {error}"))
                }
                Err(_) => notes.add(&label, "not chosen"),
            }
            Ok(Err((table.is_none() && map.chooses(&name)).then_some(label)))
        });
    let (mut chosen, mut others, mut unreadable) = (Vec::new(), Vec::new(), Vec::new());
    for found in reading.await? {
        match found {
            Ok(found) if is_chosen(&found.source_name(), found.table.is_some()) => {
                chosen.push(found)
            }
            Ok(found) => others.push(found),
            Err(label) => unreadable.extend(label),
        }
    }
    // A view or trigger does not work without the routines that it calls.
    let is_needed = |routine: &SourceObject, chosen: &[SourceObject]| {
        let calls = |caller: &SourceObject| {
            caller.object.mentions(&routine.object.name)
                && (caller.database == routine.database
                    || caller.object.mentions(&routine.database))
        };
        matches!(routine.object.kind, ObjectKind::Function | ObjectKind::Procedure)
            && !map.excludes(&routine.source_name())
            && chosen.iter().any(calls)
    };
    while let Some(index) = others.iter().position(|other| is_needed(other, &chosen)) {
        chosen.push(others.remove(index));
    }
    others.iter().for_each(|other| notes.add(other.object.label(), "not chosen"));
    for found in chosen.iter_mut().filter(|_| map.is_server()) {
        found.object.database = map.target_database(&found.database).map(str::to_owned);
    }
    Ok((chosen, unreadable))
}

impl SourceObject {
    pub fn source_name(&self) -> TableName {
        TableName::new(&self.database, &self.object.name)
    }
}

impl Source {
    /// Has the objects follow the tables to their new names.
    pub(crate) fn rename_in_objects(&mut self, map: &TableMap) {
        for database in &self.databases {
            let renamed = |old: &String| {
                Some((old.clone(), map.table_rule(&TableName::new(&database.name, old))?.1.clone()))
            };
            let tables = self.tables.iter().filter(|table| table.source.database == database.name);
            let names =
                BTreeMap::from_iter(tables.filter_map(|table| renamed(&table.source.table)));
            for found in self.objects.iter_mut().filter(|_| !names.is_empty()) {
                let is_current = found.database == database.name;
                if is_current || found.object.mentions(&database.name) {
                    Renames {
                        names: &names,
                        database: &database.name,
                        is_current,
                        case: &self.case,
                    }
                    .apply_to_object(&mut found.object);
                }
            }
        }
    }

    /// Rewrites the objects for the target's server and databases. Merged databases get one of each.
    pub(crate) fn translate_objects(&mut self, target: &Target, notes: &Notes) {
        let Self { case, databases, dialect, objects, unmergeable, .. } = self;
        let stored_names = databases
            .iter()
            .flat_map(|database| &database.table_names)
            .map(|name| (case.fold(name), name.as_str()));
        let relocation = Relocation {
            moves: databases
                .iter()
                .map(|database| [database.name.as_str(), &database.target])
                .collect(),
            case,
            stored_names: (case.is_ignored && !target.case.is_ignored)
                .then(|| stored_names.collect()),
        };
        for SourceObject { object, .. } in objects.iter_mut() {
            object.translate(Translator { from: dialect, to: &target.dialect, notes }, &relocation);
        }
        let mut first = HashMap::<String, (String, Object)>::new();
        objects.retain(|SourceObject { object, database, .. }| {
            let (own, kept) = first.entry(object.label()).or_insert_with(|| (database.clone(), object.clone()));
            if own != database && !kept.is_like(object) {
                unmergeable.push((object.label(), format!("is {own}'s, and {database} defines it in another way; make the two alike, or leave it out with --exclude")));
            }
            own == database
        });
    }
}

//! Compares two databases' lists of tables and objects, and each one's definition.

use std::collections::{BTreeMap, HashSet};

use datax_database::{
    Databases, DdlStep, Source, SourceDatabase, SourceObject, Survey, TableMap, Target,
    TargetDatabase, hidden_kinds,
};
use datax_engine::Result;
use datax_mysql_client::Fault;
use datax_mysql_client::sql::{TableName, identifier};
use datax_mysql_schema::{
    Catalog, Drift, ListedObject, Notes, Object, ObjectKind, Translator, compare_objects,
};

use crate::verdict::{DefinitionVerdict, Verdict};

/// The source's objects have been translated. A target that `is_followed` has no triggers yet.
pub async fn compare_definitions(
    survey: &Survey,
    databases: &Databases,
    is_followed: bool,
    verdict: &mut Verdict,
) -> Result<()> {
    let Survey { source, target, source_pool: from, target_pool: to, .. } = survey;
    verdict
        .not_compared
        .extend(source.sequences.iter().map(|sequence| format!("sequence {}", sequence.name)));
    let (notes, unseen) = (Notes::default(), Notes::default());
    let translator = survey.translator(&notes);
    let listing = from.each(&source.databases, async |conn, database| {
        conn.enter(&database.name).await?;
        Ok(Listed {
            database,
            catalog: Catalog::list(conn, &database.name, false).await?,
            hidden: hidden_kinds(conn).await?,
        })
    });
    let listed = listing.await?;
    let (present, missing): (Vec<_>, Vec<_>) = source
        .first_databases()
        .partition(|database| target.database(&database.target).collation.is_some());
    let asking = to.each(present, async |conn, database| {
        conn.enter(&database.target).await?;
        Ok((database.target.as_str(), hidden_kinds(conn).await?))
    });
    let hidden_in_target: BTreeMap<_, _> = asking.await?.into_iter().collect();
    for (kinds, privilege) in hidden_in_target.values().flatten() {
        unseen.add(*kinds, format!("any that the target's login cannot see; grant it {privilege}"));
    }
    let creation = |database: &SourceDatabase| {
        let step = DdlStep::CreateDatabase {
            name: &database.target,
            collation: &translator.collation(&database.collation, ""),
        };
        Drift::missing(
            databases.map.database_label(&database.target),
            Some(format!("{};", step.statement(&databases.target))),
        )
    };
    let mut drifts = Vec::from_iter(missing.into_iter().map(creation));
    // Between servers, a statement must say where it is to run.
    let placed = |database: &str, drift: Drift| match databases.map.is_server() {
        true => Drift {
            ddl: drift.ddl.map(|ddl| format!("USE {}; {ddl}", identifier(database))),
            ..drift
        },
        false => drift,
    };
    for table in source.first_tables() {
        let held = target.tables.get(&table.target).map(|held| held.definition.doubts());
        for (column, doubt) in table.definition.doubts().into_iter().chain(held.unwrap_or_default())
        {
            unseen.add(format!("{}.{column}", table.name), doubt);
        }
    }
    let tables = to.each(source.first_tables(), async |conn, table| {
        let drifts = match target.tables.get(&table.target) {
            Some(held) => survey.compare_table(conn, table, &held.definition, &notes).await?,
            None => {
                let wanted = Translator { notes: &Notes::default(), ..translator }
                    .table(&table.name, &table.definition);
                let ddl = Some(format!("{};", wanted.statement(&identifier(&table.target.table))));
                vec![Drift::missing(format!("table {}", table.name), ddl)]
            }
        };
        Ok(Vec::from_iter(drifts.into_iter().map(|drift| placed(&table.target.database, drift))))
    });
    drifts.extend(tables.await?.into_iter().flatten());
    let objects = to.each(&source.objects, async |conn, SourceObject { object, table, .. }| {
        let (database, TargetDatabase { catalog, provenance, .. }) = target.around_object(object);
        let listed =
            catalog.objects.iter().find(|held| is_named(held, object.kind, &object.name, target));
        if listed.is_some() {
            object.enter(conn).await?;
        }
        let held = match listed {
            Some(listed) => match Object::fetch(conn, listed.kind, &listed.name).await {
                Err(error) if error.fault() == Fault::Job => {
                    unseen.add(object.label(), format!("in the target, {error}"));
                    return Ok(None);
                }
                held => Some(held?),
            },
            None if is_followed && table.is_some() => {
                notes.add(object.label(), "not in the target until the cutover");
                return Ok(None);
            }
            None if hidden_in_target
                .get(database)
                .is_some_and(|hidden| is_hidden(object.kind, hidden)) =>
            {
                return Ok(None);
            }
            None if table.as_ref().is_some_and(|table| {
                provenance.watermarks.iter().any(|mark| mark.table == table.table)
            }) =>
            {
                notes
                    .add(object.label(), "not in the target, as --incremental creates no triggers");
                return Ok(None);
            }
            None => None,
        };
        Ok(compare_objects(conn, translator, target.fold(database), object, held.as_ref())
            .await?
            .map(|drift| placed(database, drift)))
    });
    drifts.extend(objects.await?.into_iter().flatten());
    drifts.extend(
        source.unmergeable.iter().map(|(label, cause)| Drift::new(label.clone(), cause, None)),
    );
    drifts.extend(trigger_orders(source, target, &databases.map));
    // Under a label, what the source lacks may be another server's.
    for name in target.databases.keys().filter(|_| databases.map.rules.label().is_none()) {
        let sources = Vec::from_iter(listed.iter().filter(|own| own.database.target == *name));
        drifts.extend(
            only_in_target(&databases.map, &sources, name, target)
                .into_iter()
                .map(|drift| placed(name, drift)),
        );
    }

    let in_words = |Drift { subject, difference, ddl, .. }| DefinitionVerdict {
        name: subject,
        difference,
        ddl,
    };
    verdict.definitions = drifts.into_iter().map(in_words).collect();
    verdict.notes.extend(notes.lines());
    verdict.not_compared.extend(unseen.lines());
    Ok(())
}

/// A database of the source, with all that it holds, chosen or not.
struct Listed<'a> {
    database: &'a SourceDatabase,
    catalog: Catalog,
    hidden: Vec<(&'static str, &'static str)>,
}

/// What the `sources` lack of the target's `database`, though the map would choose it.
fn only_in_target(
    map: &TableMap,
    sources: &[&Listed<'_>],
    database: &str,
    target: &Target,
) -> Vec<Drift> {
    let (catalog, drift) = (&target.database(database).catalog, |subject, ddl| {
        Drift::new(subject, "only in the target", ddl)
    });
    let mapped = sources
        .iter()
        .flat_map(|own| &own.catalog.tables)
        .filter_map(|table| map.target_name(&table.name));
    let mapped: HashSet<_> = mapped.map(|name| target.fold(&name.table).to_owned()).collect();
    let has_table = |name: &str| mapped.contains(target.fold(name));
    // Another copy may have merged a table of other databases into this one.
    let is_merged = |name: &str| {
        !target.database(database).provenance.origins(name).is_empty() && map.rules.merges()
    };
    let holds = |name: &str, test: fn(&TableMap, &TableName) -> bool| {
        sources.iter().any(|own| test(map, &TableName::new(&own.database.name, name)))
    };
    let is_chosen = |table: &str| {
        holds(&map.source_of(&TableName::new(database, table)).table, TableMap::chooses)
    };
    let tables = catalog
        .tables
        .iter()
        .map(|table| &table.name.table)
        .filter(|name| !has_table(name) && is_chosen(name) && !is_merged(name));
    let is_extra = |held: &&ListedObject| {
        let is_chosen = match &held.table {
            Some(table) => {
                is_chosen(table) && has_table(table) && !holds(&held.name, TableMap::excludes)
            }
            None => holds(&held.name, TableMap::chooses),
        };
        let lacks = |own: &&Listed<'_>| {
            !is_hidden(held.kind, &own.hidden)
                && !own
                    .catalog
                    .objects
                    .iter()
                    .any(|own| is_named(held, own.kind, &own.name, target))
        };
        is_chosen && sources.iter().all(lacks)
    };
    let objects =
        catalog.objects.iter().filter(is_extra).map(|ListedObject { kind, name, .. }| {
            drift(
                kind.label(&map.key_in(database, name)),
                Some(format!("DROP {} {};", kind.keyword().to_uppercase(), identifier(name))),
            )
        });
    tables
        .map(|name| drift(format!("table {}", map.key_in(database, name)), None))
        .chain(objects)
        .collect()
}

/// The tables in which two triggers with the same time and event have changed places.
fn trigger_orders(source: &Source, target: &Target, map: &TableMap) -> Vec<Drift> {
    let differs = |(table, held): (&TableName, &[Object])| {
        let own: Vec<_> = source.triggers_on(table).collect();
        let place = |trigger: &Object| own.iter().position(|own| own.name == trigger.name);
        let follows = |first: &Object, second: &Object| {
            first.moment() == second.moment()
                && place(second).is_some()
                && place(first) > place(second)
        };
        held.iter()
            .enumerate()
            .any(|(at, first)| held[at..].iter().any(|second| follows(first, second)))
    };
    let tables = target
        .tables
        .iter()
        .filter(|(name, table)| table.triggers.len() > 1 && differs((name, &table.triggers)));
    let drift = |(name, _): (&TableName, _)| {
        Drift::new(
            format!("{} (triggers)", map.key(name)),
            "fire in another order in the target",
            None,
        )
    };
    tables.map(drift).collect()
}

fn is_named(held: &ListedObject, kind: ObjectKind, name: &str, target: &Target) -> bool {
    held.kind == kind
        && match kind {
            ObjectKind::View => target.fold(&held.name) == target.fold(name),
            ObjectKind::Trigger => held.name == name,
            _ => held.name.to_lowercase() == name.to_lowercase(),
        }
}

fn is_hidden(kind: ObjectKind, hidden: &[(&str, &str)]) -> bool {
    let kinds = match kind {
        ObjectKind::Function | ObjectKind::Procedure => "routines",
        ObjectKind::View => "tables",
        ObjectKind::Trigger => "triggers",
        ObjectKind::Event => "events",
    };
    hidden.iter().any(|(hidden, _)| *hidden == kinds)
}

//! Compares two databases' lists of tables and objects, and each one's definition.

use datax_database::{
    Databases, SourceDatabase, SourceObject, Survey, TargetDatabase, hidden_kinds,
};
use datax_engine::Result;
use datax_mysql_client::sql::{TableName, identifier};
use datax_mysql_client::{Fault, is_state_table};
use datax_mysql_schema::{
    Catalog, Drift, ListedObject, Notes, Object, ObjectKind, Translator, compare_objects,
    compare_tables,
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
    let (listed, hidden_in_source) = from
        .with(async |conn| {
            Ok((
                Catalog::list(conn, &databases.source.database, false).await?,
                hidden_kinds(conn).await?,
            ))
        })
        .await?;
    let hidden_in_target = to.with(async |conn| Ok(hidden_kinds(conn).await?)).await?;
    for (kinds, privilege) in &hidden_in_target {
        unseen.add(*kinds, format!("any that the target's login cannot see; grant it {privilege}"));
    }

    for table in &source.tables {
        let held = target.tables.get(&table.target).map(|held| held.definition.doubts());
        for (column, doubt) in table.definition.doubts().into_iter().chain(held.unwrap_or_default())
        {
            unseen.add(format!("{}.{column}", table.target.table), doubt);
        }
    }
    let tables =
        to.each(&source.tables, async |conn, table| match target.tables.get(&table.target) {
            Some(held) => Ok(compare_tables(
                conn,
                translator,
                &table.target.table,
                &table.definition,
                &held.definition,
            )
            .await?),
            None => {
                let wanted = Translator { notes: &Notes::default(), ..translator }
                    .table(&table.target.table, &table.definition);
                let ddl = Some(format!("{};", wanted.statement(&identifier(&table.target.table))));
                Ok(vec![Drift::missing(format!("table {}", table.target.table), ddl)])
            }
        });
    let mut drifts: Vec<_> = tables.await?.into_iter().flatten().collect();

    let objects = to.each(&source.objects, async |conn, SourceObject { object, table }| {
        let listed = target
            .catalog
            .objects
            .iter()
            .find(|held| is_named(held, object.kind, &object.name, target));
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
            None if is_hidden(object.kind, &hidden_in_target) => return Ok(None),
            None if target
                .provenance
                .watermarks
                .iter()
                .any(|mark| Some(&mark.table) == table.as_ref()) =>
            {
                notes
                    .add(object.label(), "not in the target, as --incremental creates no triggers");
                return Ok(None);
            }
            None => None,
        };
        Ok(compare_objects(
            conn,
            translator,
            target.fold(&databases.target.database),
            object,
            held.as_ref(),
        )
        .await?)
    });
    drifts.extend(objects.await?.into_iter().flatten());
    drifts.extend(trigger_orders(source, target));
    drifts.extend(only_in_target(databases, &listed, target, &hidden_in_source));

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

fn only_in_target(
    databases: &Databases,
    source: &Catalog,
    target: &TargetDatabase,
    hidden_in_source: &[(&str, &str)],
) -> Vec<Drift> {
    let drift = |subject, ddl| Drift::new(subject, "only in the target", ddl);
    let has_table = |name: &str| {
        source.tables.iter().any(|own| {
            target.fold(&own.name.table) == target.fold(databases.map.rules.source_name(name))
        })
    };
    let tables = target.catalog.tables.iter().map(|table| &table.name.table);
    let tables = tables.filter(|name| {
        databases.map.chooses(databases.map.rules.source_name(name))
            && !is_state_table(name)
            && !has_table(name)
    });
    let is_extra = |held: &&ListedObject| {
        let is_chosen = match &held.table {
            Some(table) => {
                databases.map.chooses(databases.map.rules.source_name(table))
                    && has_table(table)
                    && !databases.map.excludes(&held.name)
            }
            None => databases.map.chooses(&held.name),
        };
        is_chosen
            && !is_hidden(held.kind, hidden_in_source)
            && !source.objects.iter().any(|own| is_named(held, own.kind, &own.name, target))
    };
    let objects = target.catalog.objects.iter().filter(is_extra).map(
        |ListedObject { kind, name, .. }| {
            drift(
                kind.label(name),
                Some(format!("DROP {} {};", kind.keyword().to_uppercase(), identifier(name))),
            )
        },
    );
    tables.map(|name| drift(format!("table {name}"), None)).chain(objects).collect()
}

/// The tables in which two triggers with the same time and event have changed places.
fn trigger_orders(source: &SourceDatabase, target: &TargetDatabase) -> Vec<Drift> {
    let differs = |(table, held): (&TableName, &[Object])| {
        let own: Vec<_> = source
            .objects
            .iter()
            .filter(|own| own.table.as_ref() == Some(&table.table))
            .map(|own| &own.object)
            .collect();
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
    let tables = target.tables.iter().filter(|(name, table)| differs((name, &table.triggers)));
    let drift = |(name, _): (&TableName, _)| {
        Drift::new(
            format!("{} (triggers)", name.table),
            "fire in another order in the target",
            None,
        )
    };
    tables.map(drift).collect()
}

fn is_named(held: &ListedObject, kind: ObjectKind, name: &str, target: &TargetDatabase) -> bool {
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

//! Compares two databases' lists of tables and objects, and each one's definition.

use datax_engine::Result;
use datax_mysql_client::Fault;
use datax_mysql_client::sql::identifier;
use datax_mysql_schema::{
    Drift, Notes, Object, ObjectKind, Translator, compare_objects, compare_tables,
};
use datax_verify::{DefinitionVerdict, Verdict};

use crate::listing::{ListedObject, Listing};
use crate::pool::Pool;
use crate::request::{self, Request};
use crate::source::{Source, SourceObject, hidden_kinds};
use crate::target::Target;

/// The source's objects have been translated.
pub async fn compare(
    [from, to]: [&Pool; 2],
    request: &Request,
    source: &Source,
    target: &Target,
    verdict: &mut Verdict,
) -> Result<()> {
    let (notes, unseen) = (Notes::default(), Notes::default());
    let translator = Translator { from: &source.dialect, to: &target.dialect, notes: &notes };
    let (listed, hidden_in_source) = from
        .with(async |conn| Ok((Listing::fetch(conn, false).await?, hidden_kinds(conn).await?)))
        .await?;
    let hidden_in_target = to.with(async |conn| Ok(hidden_kinds(conn).await?)).await?;
    for (kinds, privilege) in &hidden_in_target {
        unseen.add(*kinds, format!("any that the target's login cannot see; grant it {privilege}"));
    }

    for table in &source.tables {
        let held = target.tables.get(&table.name).map(|held| held.definition.doubts());
        for (column, doubt) in table.definition.doubts().into_iter().chain(held.unwrap_or_default())
        {
            unseen.add(format!("{}.{column}", table.name), doubt);
        }
    }
    let tables =
        to.each(&source.tables, async |conn, table| match target.tables.get(&table.name) {
            Some(held) => Ok(compare_tables(
                conn,
                translator,
                &table.name,
                &table.definition,
                &held.definition,
            )
            .await?),
            None => {
                let wanted = Translator { notes: &Notes::default(), ..translator }
                    .table(&table.name, &table.definition);
                let ddl = Some(format!("{};", wanted.statement(&identifier(&table.name))));
                Ok(vec![Drift::missing(format!("table {}", table.name), ddl)])
            }
        });
    let mut drifts: Vec<_> = tables.await?.into_iter().flatten().collect();

    let objects = to.each(&source.objects, async |conn, SourceObject { object, table }| {
        let listed = target
            .listing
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
            None if request.follows && table.is_some() => {
                notes.add(object.label(), "not in the target until the cutover");
                return Ok(None);
            }
            None if is_hidden(object.kind, &hidden_in_target) => return Ok(None),
            None if target.watermarks.iter().any(|mark| Some(&mark.table) == table.as_ref()) => {
                notes
                    .add(object.label(), "not in the target, as --incremental creates no triggers");
                return Ok(None);
            }
            None => None,
        };
        Ok(compare_objects(
            conn,
            translator,
            target.fold(&request.target.database),
            object,
            held.as_ref(),
        )
        .await?)
    });
    drifts.extend(objects.await?.into_iter().flatten());
    drifts.extend(trigger_orders(source, target));
    drifts.extend(only_in_target(request, &listed, target, &hidden_in_source));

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
    request: &Request,
    source: &Listing,
    target: &Target,
    hidden_in_source: &[(&str, &str)],
) -> Vec<Drift> {
    let drift = |subject, ddl| Drift::new(subject, "only in the target", ddl);
    let has_table = |name: &str| {
        source
            .tables
            .iter()
            .any(|own| target.fold(&own.name) == target.fold(request.rules.origin(name)))
    };
    let tables = target.listing.tables.iter().map(|table| &table.name);
    let tables = tables.filter(|name| {
        request.chooses(request.rules.origin(name))
            && !request::is_our_own(name)
            && !has_table(name)
    });
    let is_extra = |held: &&ListedObject| {
        let is_chosen = match &held.table {
            Some(table) => {
                request.chooses(request.rules.origin(table))
                    && has_table(table)
                    && !request.excludes(&held.name)
            }
            None => request.chooses(&held.name),
        };
        is_chosen
            && !is_hidden(held.kind, hidden_in_source)
            && !source.objects.iter().any(|own| is_named(held, own.kind, &own.name, target))
    };
    let objects = target.listing.objects.iter().filter(is_extra).map(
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
fn trigger_orders(source: &Source, target: &Target) -> Vec<Drift> {
    let differs = |(table, held): (&String, &[Object])| {
        let own: Vec<_> = source
            .objects
            .iter()
            .filter(|own| own.table.as_ref() == Some(table))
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
    let drift = |(name, _)| {
        Drift::new(format!("{name} (triggers)"), "fire in another order in the target", None)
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

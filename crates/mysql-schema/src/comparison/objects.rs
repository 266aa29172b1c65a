//! Compares two views, routines, triggers or events.

use datax_mysql_client::sql::tokens::ANY;
use datax_mysql_client::sql::{Sql, identifier};
use datax_mysql_client::{Connection, DbResult};

use super::probe;
use super::words::{Drift, Words, without_parentheses, words};
use crate::create::IDLE_MODE;
use crate::object::{Object, ObjectKind};
use crate::translate::Translator;

/// `conn` is the target's, in its `database`, and `wanted` has been translated for it.
pub async fn compare_objects(
    conn: &mut Connection,
    Translator { from, to, notes }: Translator<'_>,
    database: &str,
    wanted: &Object,
    held: Option<&Object>,
) -> DbResult<Option<Drift>> {
    let subject = wanted.label();
    let drift = |difference: &str, before: String| {
        let ddl = Some(format!("{before}{};", wanted.statement_without_definer()));
        Ok(Some(Drift { subject: subject.clone(), difference: difference.to_owned(), ddl }))
    };
    let Some(held) = held else { return drift("missing in the target", String::new()) };
    let removal =
        format!("DROP {} {};\n", held.kind.keyword().to_uppercase(), identifier(&held.name));
    if wanted.definer() != held.definer() {
        notes.add(&subject, "has another definer");
    }
    if held.kind == ObjectKind::Event && heading(held).iter().any(|word| word == "disable") {
        notes.add(&subject, "is disabled in the target; ALTER EVENT ... ENABLE starts it");
    }
    let is_one_release = from.is_release_of(to);
    let [own, other] = [wanted, held].map(|object| comparable(object, database, is_one_release));
    let [own_words, other_words] = [&own, &other].map(words);
    let is_equal = own_words == other_words
        || held.kind == ObjectKind::View
            && match (split_view(&own), split_view(&other)) {
                (Some((own_heading, own)), Some((other_heading, other)))
                    if own_heading == other_heading =>
                {
                    match (probe::query(conn, &own).await?, probe::query(conn, &other).await?) {
                        // The optimizer may drop a condition from both.
                        (Some(own), Some(other)) => {
                            own == other && constants(&own_words) == constants(&other_words)
                        }
                        _ => {
                            !is_one_release
                                && without_parentheses(&own_words)
                                    == without_parentheses(&other_words)
                        }
                    }
                }
                _ => false,
            };
    let modes = |object: &Object| {
        object.sql_mode.split(',').filter(|mode| *mode != IDLE_MODE).collect::<Vec<_>>().join(",")
    };
    match (is_equal, modes(wanted) == modes(held)) {
        (false, _) => drift("has another definition in the target", removal),
        (true, false) if is_one_release => drift(
            &format!(
                "runs under sql_mode '{}' in the target, not '{}'",
                held.sql_mode, wanted.sql_mode
            ),
            removal,
        ),
        (true, has_same_modes) => {
            if !has_same_modes {
                notes.add(&subject, "runs under another sql_mode");
            }
            Ok(None)
        }
    }
}

/// The words before an event's body.
fn heading(event: &Object) -> Words {
    words(&event.sql.part(0..event.sql.find(&["DO"]).map_or(0, |found| found.start)))
}

/// Without what may differ, and without what only some servers print.
fn comparable(object: &Object, database: &str, is_one_release: bool) -> Sql {
    let mut object = object.clone();
    if object.kind == ObjectKind::Trigger {
        object.unqualify_heading();
    }
    let mut sql = Sql::parse_with(
        object.statement_without_definer().as_bytes(),
        !object.sql_mode.contains("NO_BACKSLASH_ESCAPES"),
    );
    match object.kind {
        ObjectKind::Event => {
            let body = sql.find(&["DO"]).map_or(0, |found| found.start);
            let states = [&["DISABLE", "ON", ANY][..], &["DISABLE"], &["ENABLE"]];
            if let Some(found) =
                states.iter().find_map(|state| sql.find(state).filter(|found| found.start < body))
            {
                sql.replace(found, "");
            }
        }
        // The server prints the result's charset and collation, each release in its own way.
        ObjectKind::Function if !is_one_release => {
            if let Some(found) = sql.find(&["CHARSET", ANY, "COLLATE", ANY]) {
                sql.replace(found.start + 2..found.end, "");
            }
        }
        ObjectKind::View => {
            let is_own = |sql: &Sql, at: usize| {
                sql.0[at].name() == database && (at == 0 || !sql.0[at - 1].is("."))
            };
            let tables: Vec<_> = sql.table_references().iter().map(|table| table.at).collect();
            for found in sql.find_all(&[ANY, ".", ANY]).collect::<Vec<_>>().into_iter().rev() {
                let is_qualifier = sql.matches_at(found.end, &["."])
                    || tables.contains(&(found.end - 1))
                    || found.start > 0 && sql.0[found.start - 1].is("VIEW");
                if is_qualifier && is_own(&sql, found.start) {
                    sql.0[found.end - 1].gap = " ".to_owned();
                    sql.0.drain(found.start..found.end - 1);
                }
            }
        }
        _ => {}
    }
    sql
}

/// The words around a view's query, and the query.
fn split_view(view: &Sql) -> Option<(Words, Sql)> {
    let start = view.find(&["AS"])?.end;
    let end =
        view.find(&["WITH", ANY, "CHECK", "OPTION"]).map_or(view.0.len(), |found| found.start);
    // MariaDB and MySQL differ in which views they can merge.
    let heading = view.part(view.find(&["SQL", "SECURITY"])?.start..start);
    Some(([words(&heading), words(&view.part(end..view.0.len()))].concat(), view.part(start..end)))
}

fn constants(words: &[String]) -> Words {
    let mut constants: Vec<_> = words
        .iter()
        .filter(|word| word.starts_with(|c: char| c == '\'' || c.is_ascii_digit()))
        .cloned()
        .collect();
    constants.sort();
    constants.dedup();
    constants
}

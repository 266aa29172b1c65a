//! Compares two views, routines, triggers or events.

use datax_mysql_client::sql::tokens::{ANY, Kind, Token};
use datax_mysql_client::sql::{Sql, identifier};
use datax_mysql_client::{Connection, DbResult};

use super::probe;
use super::words::{Drift, Words, without_parentheses, words};
use crate::create_object::IDLE_MODE;
use crate::literal::with_plain_literals;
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
    let ddl = |before: String| Some(format!("{before}{};", wanted.statement_without_definer()));
    let Some(held) = held else { return Ok(Some(Drift::missing(subject, ddl(String::new())))) };
    let drift =
        |difference: &str, before| Ok(Some(Drift::new(subject.clone(), difference, ddl(before))));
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
    let [own_words, other_words] = [&own, &other].map(|sql| match held.kind {
        // A view's text is the server's own, and each prints a string in its own way.
        ObjectKind::View => words(&with_plain_literals(sql)),
        _ => words(sql),
    });
    let is_equal = match (own_words == other_words, held.kind) {
        (true, ObjectKind::View) => true,
        (true, _) => {
            let spelling = |sql: &Sql| sql.0.iter().map(Token::name).collect::<Vec<_>>();
            if is_one_release && spelling(&own) != spelling(&other) {
                notes.add(&subject, "is spelt in another way, as with a name in another case");
            }
            true
        }
        (false, ObjectKind::View) => are_one_view(conn, [&own, &other], is_one_release).await?,
        (false, _) => false,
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

/// The object's SQL, without what may differ, and without what only some servers print.
fn comparable(object: &Object, database: &str, is_one_release: bool) -> Sql {
    let mut object = object.clone();
    if object.kind == ObjectKind::Trigger {
        object.unqualify_heading();
    }
    let mut sql =
        Sql::parse_with(object.statement_without_definer().as_bytes(), object.has_escapes());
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
            sql.swap(&["RETURNS", "json"], "RETURNS longtext CHARSET utf8mb4");
        }
        ObjectKind::View => {
            let is_own = |sql: &Sql, at: usize| {
                sql.0[at].name() == database && (at == 0 || !sql.0[at - 1].is("."))
            };
            let tables: Vec<_> = sql.table_references().iter().map(|table| table.at).collect();
            // To a login that cannot open the view, a server prints a database before each alias.
            let aliases = tables
                .iter()
                .filter_map(|at| sql.0.get(at + 1))
                .filter(|token| token.kind == Kind::Name);
            let aliases = Vec::from_iter(aliases.map(Token::name));
            for found in sql.find_all(&[ANY, ".", ANY]).collect::<Vec<_>>().into_iter().rev() {
                let is_qualifier = sql.matches_at(found.end, &["."])
                    || tables.contains(&(found.end - 1))
                    || found.start > 0 && sql.0[found.start - 1].is("VIEW");
                let is_before_alias = sql.matches_at(found.end, &["."])
                    && aliases.contains(&sql.0[found.end - 1].name());
                if is_qualifier && is_own(&sql, found.start) || is_before_alias {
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

/// Whether two views that are printed differently are the same view.
async fn are_one_view(
    conn: &mut Connection,
    views: [&Sql; 2],
    is_one_release: bool,
) -> DbResult<bool> {
    let [Some((own_heading, own)), Some((other_heading, other))] = views.map(split_view) else {
        return Ok(false);
    };
    let algorithms = views.map(|view| view.after(&["ALGORITHM", "="]).map(Token::name));
    // Some releases print `GROUP BY 1` as it is, and others put the expression in its place.
    let is_numbered = |query: &Sql| {
        query
            .find_all(&["BY", ANY])
            .any(|found| query.0[found.start + 1].text.parse::<u16>().is_ok())
    };
    let is_cut = !is_one_release && (is_numbered(&own) || is_numbered(&other));
    let operands = |query: &Sql| {
        let end = query
            .find_all(&["BY"])
            .next()
            .filter(|_| is_cut)
            .map_or(query.0.len(), |found| found.start);
        operands(&query.part(0..end), is_one_release)
    };
    // The optimizer puts values in place of columns and drops conditions, so its word is not enough.
    if own_heading != other_heading
        || is_one_release && algorithms[0] != algorithms[1]
        || operands(&own) != operands(&other)
    {
        return Ok(false);
    }
    Ok(match (probe::query(conn, &own).await?, probe::query(conn, &other).await?) {
        (Some(own), Some(other)) => own == other,
        _ => {
            !is_one_release
                && without_parentheses(&words(&with_plain_literals(&own)))
                    == without_parentheses(&words(&with_plain_literals(&other)))
        }
    })
}

/// A query's names and constants, in order.
fn operands(query: &Sql, with_operators: bool) -> Words {
    let mut sql = with_plain_literals(query);
    // MySQL 8 prints a number that is used as a condition as a comparison with 0.
    for pattern in [&["0", "<", ">"][..], &["0", "="], &["<", ">", "0"], &["=", "0"]]
        .into_iter()
        .filter(|_| !with_operators)
    {
        sql.find_all(pattern)
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
            .for_each(|found| sql.replace(found, ""));
    }
    let operand = |token: &Token| match token.kind {
        Kind::Word if token.is_any(&["true", "false"]) => {
            Some(u8::from(token.is("true")).to_string())
        }
        Kind::Word => {
            token.text.starts_with(|c: char| c.is_ascii_digit()).then(|| token.text.clone())
        }
        Kind::Mark => (with_operators && !token.is_any(&["(", ")"])).then(|| token.text.clone()),
        Kind::Name | Kind::Text => Some(token.name().to_lowercase()),
    };
    sql.0.iter().filter_map(operand).collect()
}

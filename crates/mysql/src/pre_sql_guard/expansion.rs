//! The effects of a statement, with those of the procedures, prepared statements and triggers that
//! it runs.

use datax_mysql_client::error::unless_refused;
use datax_mysql_client::same_data::stored_code;
use datax_mysql_client::sql::{Sql, TableName};
use datax_mysql_client::{Connection, DbResult};

use super::effects::{self, Effect};

/// A procedure may call itself.
const MAX_EXPANSIONS: usize = 200;

/// The statement's effects in order, each with the database that its names stand in.
pub async fn effects_of(
    conn: &mut Connection,
    statement: &Sql,
    database: &str,
) -> DbResult<Vec<(Effect, String)>> {
    let in_reverse = |bodies: &[Sql], database: &str| {
        let statements = bodies.iter().flat_map(Sql::statements);
        let effects: Vec<_> = statements.flat_map(|statement| effects::of(&statement)).collect();
        effects.into_iter().rev().map(|effect| (effect, database.to_owned())).collect::<Vec<_>>()
    };
    let (mut waiting, mut found) =
        (in_reverse(std::slice::from_ref(statement), database), Vec::new());
    let mut expansions = 0;
    while let Some((effect, database)) = waiting.pop() {
        if expansions < MAX_EXPANSIONS {
            let (bodies, their_database) = run_by(conn, &effect, &database).await?;
            expansions += usize::from(!bodies.is_empty());
            waiting.extend(in_reverse(&bodies, &their_database));
        }
        found.push((effect, database));
    }
    Ok(found)
}

/// The code that an effect runs, and the database that its names stand in.
async fn run_by(
    conn: &mut Connection,
    effect: &Effect,
    database: &str,
) -> DbResult<(Vec<Sql>, String)> {
    Ok(match effect {
        Effect::Calls(procedure, arguments) => {
            let procedure = procedure.in_database(database);
            let mut bodies = stored_code::routine_bodies(conn, &procedure).await?;
            let parameters = stored_code::procedure_parameters(conn, &procedure).await?;
            bodies.iter_mut().for_each(|body| bind(body, &parameters, arguments));
            (bodies, procedure.database)
        }
        Effect::Executes(expression) => {
            let text: Option<Option<Vec<u8>>> =
                unless_refused(conn.row(&format!("SELECT {expression}")).await)?;
            let text = text.flatten().unwrap_or_default();
            (vec![Sql::scan(&String::from_utf8_lossy(&text))], database.to_owned())
        }
        Effect::Deletes(table) | Effect::Removes(table, _) => {
            let table = table.in_database(database);
            let mut bodies = stored_code::trigger_bodies(conn, &table, "DELETE").await?;
            if !bodies.is_empty() && !has_rows(conn, &table).await? {
                bodies.clear();
            }
            (bodies, table.database)
        }
        Effect::Fills(table) => {
            let table = table.in_database(database);
            (stored_code::trigger_bodies(conn, &table, "INSERT").await?, table.database)
        }
        Effect::Empties(_) | Effect::DropsDatabase(_) => (Vec::new(), database.to_owned()),
    })
}

/// Puts each argument where its parameter stands.
fn bind(body: &mut Sql, parameters: &[String], arguments: &[Sql]) {
    for at in (1..body.0.len()).rev() {
        let token = &body.0[at];
        let is_named =
            |(name, _): &(&String, _)| name.to_lowercase() == token.name().to_lowercase();
        let is_free = token.may_be_name() && !body.0[at - 1].is_any(&[".", "@", "FROM", "TABLE"]);
        if is_free && let Some((_, argument)) = parameters.iter().zip(arguments).find(is_named) {
            let text = if body.0[at - 1].is("LIMIT") {
                argument.to_string()
            } else {
                format!("({argument})")
            };
            body.replace(at..at + 1, &text);
        }
    }
}

async fn has_rows(conn: &mut Connection, table: &TableName) -> DbResult<bool> {
    let query = format!("SELECT EXISTS (SELECT 1 FROM {})", table.quoted());
    Ok(unless_refused(conn.row(&query).await)?.unwrap_or(true))
}

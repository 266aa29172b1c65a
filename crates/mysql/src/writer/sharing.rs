//! Whether several connections may write one task's rows without changing the result.

use datax_engine::api::Sharing;
use datax_mysql_client::sql::Sql;
use datax_mysql_client::{Connection, DbResult};

use super::destination::Destination;
use super::shared::Shared;
use crate::target::{Triggers, WriteMode};

const NOT_INSERT: &str = "writeMode is not plain insert";

/// The reasons that the job alone gives.
pub fn job_obstacle(shared: &Shared) -> Option<&'static str> {
    let config = &shared.config;
    let has_hooks = !(config.pre_sql.is_empty() && config.post_sql.is_empty());
    if config.mode != WriteMode::Insert {
        Some(NOT_INSERT)
    } else if !config.session.iter().all(|statement| only_sets_options(statement)) {
        Some("the writer's session holds state of its own")
    } else {
        (has_hooks && shared.has_hooks_around_each_task())
            .then_some("preSql and postSql run around each task")
    }
}

pub async fn assess(conn: &mut Connection, destination: &Destination) -> DbResult<Sharing> {
    let Destination { task, table, placement, .. } = destination;
    let obstacle = if task.mode != WriteMode::Insert {
        NOT_INSERT
    } else if !table.is_innodb() {
        "the target is not an InnoDB table"
    } else if table.triggers != Triggers::None {
        "the table has triggers, or the login lacks the TRIGGER privilege to rule them out"
    } else if table
        .left_out(placement)
        .any(|column| column.auto_increment || column.has_computed_default)
    {
        "the server generates values"
    } else if table.references_itself(conn).await? {
        "the table has a foreign key to itself"
    } else {
        let generated_key = placement
            .iter()
            .position(|column| column.as_ref().is_some_and(|column| column.auto_increment));
        return Ok(Sharing { obstacle: None, generated_key });
    };
    Ok(Sharing::refused(obstacle))
}

/// True for a statement such as `set sql_mode = 'ANSI'`, which means the same on any connection.
fn only_sets_options(statement: &str) -> bool {
    const STATEFUL: [&str; 7] = [
        "insert_id",
        "last_insert_id",
        "identity",
        "rand_seed1",
        "rand_seed2",
        "gtid_next",
        "select",
    ];
    Sql::scan(statement).statements().all(|sql| {
        let has_user_variable =
            sql.find_all(&["@"]).count() > 2 * sql.find_all(&["@", "@"]).count();
        let is_stateful = sql.names().iter().any(|name| STATEFUL.contains(&&*name.to_lowercase()));
        sql.matches_at(0, &["SET"]) && !has_user_variable && !is_stateful
    })
}

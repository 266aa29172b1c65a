//! What a copy must know of the table in which a follower keeps its state.

use datax_mysql_client::{Connection, DbResult};

pub const TABLE: &str = "_datax_rs_follow";
/// The last value of its column `phase`.
pub const CUT_OVER: &str = "cut over";

pub async fn is_active(conn: &mut Connection) -> DbResult<bool> {
    conn.row(&format!("SELECT COUNT(*) > 0 FROM {TABLE} WHERE phase <> '{CUT_OVER}'")).await
}

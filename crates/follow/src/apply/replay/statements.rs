//! What the replay does about a logged statement.

use datax_binlog::Statement;
use datax_engine::{Error, Result};
use datax_mysql_client::sql::excerpt;
use tracing::warn;

use super::Replay;
use crate::impact::Impact;

impl Replay<'_> {
    pub(super) async fn statement(&mut self, statement: &Statement) -> Result<()> {
        let impact = self.scope().impact(statement);
        self.changes += u64::from(impact.is_change());
        match impact {
            Impact::None => {}
            Impact::Distant => {
                if !std::mem::replace(&mut self.has_warned_of_statements, true) {
                    warn!(target: "Follow", "A session logs statements and not rows, for another database. If its triggers or routines write to followed tables, only verify and cutover will see it.");
                }
            }
            Impact::Object { .. } => self.note_new_schema(),
            Impact::AltersDatabase => {
                self.note_new_schema();
                self.record.state.has_new_collation = true;
            }
            Impact::Tables(tables) => {
                self.note_ddl(&tables, statement);
                self.define(statement, &tables).await?;
            }
            Impact::NearbyRows => {
                self.mark_all_stale("a session has logged a statement and not its rows")
            }
            Impact::Unplaced => {
                self.note_ddl(&self.followed(), statement);
                self.record.state.has_new_collation = true;
                self.mark_all_stale("the source has run a statement that is not understood");
            }
            Impact::DropsDatabase => {
                return Err(Error::fatal(
                    "the source's database has been dropped, and the target is left as it was; if it exists again, add --restart to make the target equal to it",
                ));
            }
            Impact::FollowedRows => {
                return Err(Error::fatal(format_args!(
                    "the source has logged a statement and not its rows, which cannot be applied exactly: [{}]. Set binlog_format to ROW in that client, and run copy --follow with --restart, which repairs the target in place",
                    if self.databases.map.rules.has_masks() {
                        "not shown, as it may hold masked values".to_owned()
                    } else {
                        excerpt(&String::from_utf8_lossy(&statement.text))
                    }
                )));
            }
        }
        Ok(())
    }

    fn note_ddl(&mut self, tables: &std::collections::BTreeSet<String>, statement: &Statement) {
        self.note_new_schema();
        self.altered.extend(tables.clone());
        self.window.iter_mut().for_each(|window| window.altered.extend(tables.clone()));
        let text = statement.decoded_text().unwrap_or(String::from_utf8_lossy(&statement.text));
        let state = &mut self.record.state;
        let followed =
            tables.iter().filter(|table| state.followed.contains_key(*table)).cloned().collect();
        state.trace_masks(&followed, text.as_bytes());
    }
}

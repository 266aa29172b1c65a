//! The reader's half of a task. Ledgers store it, so a change needs a new ledger format.

use datax_engine::Result;
use datax_engine::api::{Position, Recovery, TaskConfig};
use datax_mysql_client::sql::Sql;
use datax_record::Origin;
use serde::{Deserialize, Serialize};

use super::chosen_rows::ChosenRows;
use super::config::Query;
use super::order::Found;
use super::position::KeyOrder;
use super::volatility;

#[derive(Serialize, Deserialize)]
pub struct ReadTask {
    pub connection: usize,
    pub alternative: usize,
    pub query: Query,
    pub order: Option<KeyOrder>,
    /// Whether an update can move a row out of its range, or along its order. A ledger may lack it.
    #[serde(default)]
    pub rows_can_move: bool,
    #[serde(flatten)]
    pub facts: QueryFacts,
}

/// What the check has learnt of a query.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct QueryFacts {
    /// The fixed scales of FLOAT and DOUBLE columns, which sqlx does not show.
    pub scales: Vec<Option<u8>>,
    pub may_be_huge: bool,
    /// `None` if the columns are not known before the query runs. A ledger may lack it.
    pub fingerprint: Option<String>,
    /// The columns' origins, which the result itself may not show, by place in a record. A ledger may lack
    /// them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub origins: Vec<(usize, Origin)>,
    /// Whether the query keeps writers waiting while it runs, as on MyISAM. A ledger may lack it.
    #[serde(default)]
    pub locks_table: bool,
}

impl ReadTask {
    pub fn into_task_config(mut self, order: Found) -> Result<TaskConfig> {
        let sql = self.query.sql();
        let recovery = match order {
            Ok(order) => {
                self.order = Some(order);
                Recovery::FromPosition
            }
            Err(why) if volatility::changes_values(&Sql::scan(&sql)) => {
                Recovery::Unrepeatable { why }
            }
            Err(why) => Recovery::FromStart { why },
        };
        let mut task_config = TaskConfig::new(sql, &self)?;
        task_config.recovery = recovery;
        Ok(task_config)
    }

    /// Quoted; `None` for a querySql.
    pub fn table(&self) -> Option<&str> {
        match &self.query {
            Query::Table(query) => Some(&query.table),
            Query::Verbatim(_) => None,
        }
    }

    pub fn sql(&self, chosen_rows: &ChosenRows, after: Option<&Position>) -> String {
        match (chosen_rows.apply(&self.query), &self.order) {
            (Query::Table(query), Some(order)) => order.select(&query, after, true),
            (query, _) => query.sql(),
        }
    }
}

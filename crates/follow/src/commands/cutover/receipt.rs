//! What a cutover has shown and done, and what it could not see.

use std::collections::{BTreeMap, BTreeSet};

use datax_database::Databases;
use datax_mysql_client::sql::TableName;
use datax_verify::Verdict;

use super::proof::Basis;
use crate::apply::Replay;
use crate::events;
use crate::server::OpenWriters;
use crate::state::Collations;

pub struct Receipt {
    basis: Basis,
    rows_compared: u64,
    pub writers: OpenWriters,
    pub counters: Vec<String>,
    pub triggers: Vec<String>,
    /// The events that are enabled in the source, and those that `--reverse` has held back in the target.
    pub source_events: Vec<TableName>,
    pub restored_events: Vec<String>,
    /// Under `--users`, what was created and what differs.
    pub accounts: Option<Vec<String>>,
    /// The target's default collations, and the hash of each table's definition there.
    pub collations: Collations,
    pub fingerprints: BTreeMap<String, Option<String>>,
    pub way_back: String,
    pub notes: Vec<String>,
}

impl Receipt {
    pub fn new(basis: Basis, verdict: Verdict) -> Self {
        Self {
            basis,
            rows_compared: verdict.tables.iter().map(|table| table.source_rows).sum(),
            writers: OpenWriters::Unknown,
            counters: Vec::new(),
            triggers: Vec::new(),
            source_events: Vec::new(),
            restored_events: Vec::new(),
            accounts: None,
            collations: Collations::new(),
            fingerprints: BTreeMap::new(),
            way_back: String::new(),
            notes: verdict
                .not_compared
                .iter()
                .map(|item| format!("not compared: {item}"))
                .collect(),
        }
    }

    pub fn text(&self, replay: &Replay<'_>) -> String {
        let list = |items: &[String], joint: &str| {
            if items.is_empty() { "none".to_owned() } else { items.join(joint) }
        };
        let Databases { source, target, map, .. } = &replay.databases;
        let to_enable = self.source_events.iter().filter_map(|name| events::in_target(name, map));
        let to_enable = to_enable.filter(|name| !self.restored_events.contains(&map.key(name)));
        let enabling = Vec::from_iter(BTreeSet::from_iter(
            to_enable.map(|name| format!("ALTER EVENT {} ENABLE;", target.quote(&name))),
        ));
        let (rows, mut blind_spots) = (self.rows_compared, Vec::new());
        let proof = match &self.basis {
            Basis::Verify { at, is_target_trusted } => {
                blind_spots.push("a change with sql_log_bin = 0 since that verify, above all to a table that has had logged writes too".to_owned());
                blind_spots.extend(is_target_trusted.then(|| {
                    "a direct write to the target since then (--trust-target)".to_owned()
                }));
                format!(
                    "verify found all tables equal at {at}, and the {rows} rows that may have changed since are equal"
                )
            }
            Basis::Everything(cause) => {
                format!("{cause}, so everything was verified: all {rows} rows are equal")
            }
        };
        let open = if self.writers == OpenWriters::None {
            ", and no open transaction had written one"
        } else {
            blind_spots.push("a transaction that is still open in the source, as its login has neither PROCESS nor LOCK TABLES".to_owned());
            ""
        };
        let position =
            replay.record.checkpoint.as_ref().map(|at| at.position.to_string()).unwrap_or_default();
        let now = jiff::Timestamp::now().strftime("%F %T UTC");
        let mut lines = vec![
            format!("Cut over: {}, at {position}, on {now}.", replay.databases.title()),
            format!(
                "Writes had stopped: no followed table changed from one second before the final checks until their end{open}."
            ),
            format!("Proof: {proof}. So are the definitions that both logins can see."),
            format!("AUTO_INCREMENT counters raised: {}.", list(&self.counters, ", ")),
            format!("Triggers created: {}.", list(&self.triggers, ", ")),
            format!("Events to enable in the target: {}", list(&enabling, " ")),
        ];
        if !self.restored_events.is_empty() {
            lines.push(format!("Events enabled again: {}.", self.restored_events.join(", ")));
        }
        if !self.source_events.is_empty() {
            let all = Vec::from_iter(
                self.source_events
                    .iter()
                    .map(|name| format!("ALTER EVENT {} DISABLE;", source.quote(name))),
            );
            lines.push(format!("Events to disable in the source: {}", all.join(" ")));
        }
        match &self.accounts {
            Some(remarks) if remarks.is_empty() => {
                lines.push("Accounts: as in the source.".to_owned())
            }
            remarks => {
                lines.extend(remarks.iter().flatten().map(|remark| format!("Accounts: {remark}.")))
            }
        }
        lines.push(format!("Way back: {}", self.way_back));
        lines.extend(
            (!blind_spots.is_empty()).then(|| format!("Blind spots: {}.", blind_spots.join("; "))),
        );
        lines.extend(self.notes.iter().map(|note| format!("Note: {note}")));
        Vec::from_iter(lines.iter().map(|line| line.replace(char::is_control, " "))).join("\n")
    }
}

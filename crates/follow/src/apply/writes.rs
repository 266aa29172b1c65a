//! The statements that apply changes. Each must affect just the rows that it is meant to.

use datax_binlog::{Change, Row};
use datax_mysql_client::sql::identifier;
use datax_mysql_client::{DbError, Fault};

use super::batch::Batch;
use super::layout::{Layout, has_value};
use crate::owner::Owner;

const STATEMENT_BYTES: usize = 512 << 10;
const KEYS_PER_DELETE: usize = 500;
/// Each may scan the table, so that comparing it once is quicker.
const MAX_KEYLESS_DELETES: usize = 200;

pub enum Failure {
    /// The table is no longer as the source had it. The transaction goes on.
    Diverged(String),
    Server(DbError),
}

type Written = Result<(), Failure>;

impl Owner {
    /// Deletes come first, as they free unique values for the other rows.
    pub(super) async fn write(&mut self, batch: &Batch) -> Written {
        let (layout, table) = (&*batch.layout, identifier(&batch.layout.name));
        let (mut deleted, mut inserted, mut upserted) = (Vec::new(), Vec::new(), Vec::new());
        for change in &batch.keyed {
            match (&change.before, &change.after) {
                (before, after) if before == after => {}
                (Some(before), Some(after)) if layout.can_upsert(before, after) => {
                    upserted.push(after)
                }
                (before, after) => {
                    deleted.extend(before.as_ref().map(|row| layout.key_of(row)));
                    inserted.extend(after);
                }
            }
        }
        for keys in deleted.iter().map(String::as_str).collect::<Vec<_>>().chunks(KEYS_PER_DELETE) {
            self.expect(
                &format!("DELETE FROM {table} WHERE {}", layout.has_any_key(keys)),
                keys.len(),
            )
            .await?;
        }
        let mut copies: Vec<_> = batch.copies.iter().collect();
        copies.sort_unstable_by_key(|(_, (_, order))| *order);
        if copies.iter().filter(|(_, (gained, _))| *gained < 0).count() > MAX_KEYLESS_DELETES {
            return Err(Failure::Diverged(
                "it has no key, and many of its rows have changed".to_owned(),
            ));
        }
        for (row, &(gained, _)) in copies {
            let count = gained.unsigned_abs() as usize;
            match gained {
                ..0 => {
                    self.expect(
                        &format!("DELETE FROM {table} WHERE {} LIMIT {count}", layout.is_row(row)),
                        count,
                    )
                    .await?
                }
                _ => inserted.extend(std::iter::repeat_n(row, count)),
            }
        }
        let assignment = |(at, (name, _)): (usize, &(String, _))| {
            (!layout.key.contains(&at)).then(|| format!("{name}=VALUES({name})"))
        };
        let assignments: Vec<_> =
            layout.columns.iter().enumerate().filter_map(assignment).collect();
        // The server counts an updated row twice.
        self.insert(
            layout,
            &upserted,
            &format!(" ON DUPLICATE KEY UPDATE {}", assignments.join(",")),
            2,
        )
        .await?;
        self.insert(layout, &inserted, "", 1).await?;
        self.check_computed(layout, &[upserted, inserted].concat()).await
    }

    /// Fails if the target has computed another value from a TIMESTAMP than the source has logged.
    /// A repair would compute the same.
    async fn check_computed(&mut self, layout: &Layout, rows: &[&Row]) -> Written {
        for (at, (column, dependent)) in layout.watched.iter().enumerate() {
            let (name, mut differs) = (identifier(&column.name), String::new());
            for (index, row) in rows.iter().enumerate() {
                let is_kept = has_value(&name, column, &row.watched[at]);
                differs += &format!(" OR {} AND ({is_kept}) IS NOT TRUE", layout.is_row(row));
                if (index + 1) % KEYS_PER_DELETE > 0
                    && differs.len() < STATEMENT_BYTES
                    && index + 1 < rows.len()
                {
                    continue;
                }
                let any = std::mem::take(&mut differs);
                let query = format!(
                    "SELECT COUNT(*) > 0 FROM {} WHERE FALSE{any}",
                    identifier(&layout.name)
                );
                if self.conn.row(&query).await.map_err(Failure::Server)? {
                    let refusal =
                        format!("{}.{} {}", layout.name, column.name, dependent.refusal(true));
                    return Err(Failure::Server(DbError::Other(refusal)));
                }
            }
        }
        Ok(())
    }

    /// Runs one change of a parent as the source has, so that the target runs the same cascades.
    pub(super) async fn write_with_cascades(
        &mut self,
        layout: &Layout,
        changes: &[Change],
    ) -> Written {
        let table = identifier(&layout.name);
        self.run("SET foreign_key_checks = 1").await.map_err(Failure::Server)?;
        let writing = async {
            for Change { before, after } in changes {
                let Some(before) = before else { continue };
                let assignment = |after: &Row| {
                    let each = layout
                        .columns
                        .iter()
                        .enumerate()
                        .map(|(at, (name, _))| format!("{name}={}", layout.value(after, at)));
                    format!("UPDATE {table} SET {}", each.collect::<Vec<_>>().join(","))
                };
                let action =
                    after.as_ref().map_or_else(|| format!("DELETE FROM {table}"), assignment);
                let statement = format!("{action} WHERE {} LIMIT 1", layout.is_row(before));
                self.expect(&layout.enclose(&statement, after.as_ref().as_slice()), 1).await?;
                self.check_computed(layout, after.as_ref().as_slice()).await?;
            }
            Ok(())
        };
        let outcome = writing.await;
        if !matches!(outcome, Err(Failure::Server(_))) {
            self.run("SET foreign_key_checks = 0").await.map_err(Failure::Server)?;
        }
        outcome
    }

    async fn insert(
        &mut self,
        layout: &Layout,
        rows: &[&Row],
        ending: &str,
        affected_per_row: usize,
    ) -> Written {
        let names: Vec<_> = layout.columns.iter().map(|(name, _)| name.as_str()).collect();
        let heading =
            format!("INSERT INTO {} ({}) VALUES ", identifier(&layout.name), names.join(","));
        let (mut statement, mut count) = (String::new(), 0);
        for (at, row) in rows.iter().enumerate() {
            statement.extend([
                if count == 0 { &heading } else { "," },
                "(",
                &layout.values(row),
                ")",
            ]);
            count += 1;
            if rows
                .get(at + 1)
                .is_none_or(|next| statement.len() + next.text().len() > STATEMENT_BYTES)
            {
                statement.push_str(ending);
                let whole = layout.enclose(&statement, &rows[at + 1 - count..=at]);
                self.expect(&whole, std::mem::take(&mut count) * affected_per_row).await?;
                statement.clear();
            }
        }
        Ok(())
    }

    async fn expect(&mut self, statement: &str, affected: usize) -> Written {
        if statement.len() + 1024 > self.max_packet {
            return Err(Failure::Diverged("a row is too large for one statement".to_owned()));
        }
        match self.run(statement).await {
            Ok(rows) if rows == affected as u64 => Ok(()),
            Ok(_) => Err(Failure::Diverged(
                "a changed row is missing in the target, or differs".to_owned(),
            )),
            Err(error)
                if matches!(error.fault(), Fault::Row | Fault::Job)
                    && error.code().is_some_and(leaves_transaction) =>
            {
                Err(Failure::Diverged(format!("the target refuses a change: {error}")))
            }
            Err(error) => Err(Failure::Server(error)),
        }
    }
}

/// False for the errors by which InnoDB may have rolled back more than the statement.
fn leaves_transaction(code: u16) -> bool {
    !matches!(code, 1030 | 1037 | 1041 | 1114 | 1180 | 1197 | 1206 | 1317 | 1534 | 1598 | 3101)
}

//! Hands changes to the applier, in an order that the target can take.

use datax_binlog::RowChange;
use datax_database::apply::{Applier, ApplyError, Copies, Output};
use datax_mysql_client::{DbError, Fault};
use datax_record::RowImage;

use super::batch::Batch;
use super::table::ReplayedTable;
use crate::owner::Owner;

const ROWS_PER_CHECK: usize = 500;
const CHECK_BYTES: usize = 512 << 10;

pub enum Failure {
    /// The table is no longer as the source had it. The transaction goes on.
    Diverged(String),
    Server(DbError),
}

pub type Written = Result<(), Failure>;

impl Owner {
    /// Deletes come first, as they free unique values for the other rows.
    pub(super) async fn write(&mut self, table: &ReplayedTable, batch: &Batch) -> Written {
        let shape = &table.written;
        let (mut deleted, mut inserted, mut updated) = (Vec::new(), Vec::new(), Vec::new());
        for change in &batch.keyed {
            match (&change.before, &change.after) {
                (before, after) if before == after => {}
                (Some(before), Some(after)) if table.can_upsert(before, after) => {
                    updated.push((before, after))
                }
                (before, after) => {
                    deleted.extend(before.as_ref().map(|row| shape.key_of(row)));
                    inserted.extend(after.as_ref().map(|row| (row, 1)));
                }
            }
        }
        let (lost, gained): (Vec<_>, Vec<_>) =
            batch.gained_copies().into_iter().partition(|(_, copies)| *copies < 0);
        let lost =
            Vec::from_iter(lost.into_iter().map(|(row, copies)| (row, copies.unsigned_abs())));
        inserted.extend(gained.into_iter().map(|(row, copies)| (row, copies.unsigned_abs())));
        let mut applier = self.applier(Output::Counted);
        applier.delete_keys(shape, &Vec::from_iter(&deleted)).await?;
        applier.delete_copies(shape, &lost, &table.narrowing).await?;
        applier.update_all(shape, &updated).await?;
        applier.insert(shape, &inserted).await?;
        applier.send().await?;
        inserted.extend(updated.into_iter().map(|(_, after)| (after, 1)));
        check_computed(&mut applier, table, &inserted).await
    }

    /// Runs each change of a parent as the source has, so that the target runs the same cascades.
    pub(super) async fn write_with_cascades(
        &mut self,
        table: &ReplayedTable,
        changes: &[RowChange],
    ) -> Written {
        let shape = &table.written;
        self.with_cascades(async |applier| {
            for RowChange { before, after } in changes {
                match (before, after) {
                    (Some(before), Some(after)) => {
                        applier.update(shape, before, after, |_| true).await?;
                        check_computed(applier, table, &[(after, 1)]).await?;
                    }
                    (Some(row), None) => applier.delete_where(shape, &shape.is_row(row), 1).await?,
                    (None, _) => {}
                }
            }
            Ok(())
        })
        .await
    }

    /// Deletes the rows with these `keys` in any order, with their cascades.
    pub(super) async fn delete_with_cascades(
        &mut self,
        table: &ReplayedTable,
        keys: &[RowImage],
    ) -> Written {
        let keys = Vec::from_iter(keys);
        self.with_cascades(async |applier| Ok(applier.delete_keys(&table.written, &keys).await?))
            .await
    }

    async fn with_cascades(
        &mut self,
        write: impl AsyncFnOnce(&mut Applier<'_>) -> Written,
    ) -> Written {
        let (mut applier, off) = (self.applier(Output::Counted), "SET foreign_key_checks = 0");
        let writing = async {
            applier.add("SET foreign_key_checks = 1", 0).await?;
            write(&mut applier).await?;
            applier.add(off, 0).await?;
            Ok(applier.send().await?)
        };
        let outcome = writing.await;
        if matches!(outcome, Err(Failure::Diverged(_))) {
            self.conn.run(off).await.map_err(Failure::Server)?;
        }
        outcome
    }

    pub(super) fn applier<'a>(&'a mut self, output: Output<'a>) -> Applier<'a> {
        Applier::new(&mut self.conn, self.max_packet, output)
    }
}

/// Fails if the target has computed another value from a TIMESTAMP than the source has logged.
/// A repair would compute the same.
async fn check_computed(
    applier: &mut Applier<'_>,
    table: &ReplayedTable,
    rows: &[Copies<'_>],
) -> Written {
    let shape = &table.written;
    for (&at, dependent) in &table.watched {
        applier.send().await?;
        let (column, mut any) = (&shape.columns[at], String::new());
        let differs = |row: &RowImage| {
            format!(
                " OR {} AND ({}) IS NOT TRUE",
                shape.is_row(row),
                column.is_exactly(row.value(at))
            )
        };
        for (count, (row, _)) in (1..).zip(rows) {
            any += &differs(row);
            if count % ROWS_PER_CHECK > 0 && any.len() < CHECK_BYTES && count < rows.len() {
                continue;
            }
            let query = format!("SELECT COUNT(*) > 0 FROM {} WHERE FALSE{any}", shape.name);
            if applier.conn.row(&query).await.map_err(Failure::Server)? {
                let refusal =
                    format!("{}.{} {}", table.name, dependent.name, dependent.refusal(true));
                return Err(Failure::Server(DbError::Other(refusal)));
            }
            any.clear();
        }
    }
    Ok(())
}

impl From<ApplyError> for Failure {
    fn from(error: ApplyError) -> Self {
        match error {
            ApplyError::Server(error)
                if matches!(error.fault(), Fault::Row | Fault::Job)
                    && error.code().is_some_and(leaves_transaction) =>
            {
                Self::Diverged(format!("the target refuses a change: {error}"))
            }
            ApplyError::Server(error) => Self::Server(error),
            error => Self::Diverged(error.to_string()),
        }
    }
}

/// False for the errors by which InnoDB may have rolled back more than the statement.
fn leaves_transaction(code: u16) -> bool {
    !matches!(code, 1030 | 1037 | 1041 | 1114 | 1180 | 1197 | 1206 | 1317 | 1534 | 1598 | 3101)
}

//! What a fault means for a session's batch: write it again, stop, or say that it is in doubt.

use datax_engine::api::{Repetition, TaskProgress};
use datax_engine::{Backoff, Error, Result};
use datax_mysql_client::{DbError, Fault};

use super::{Open, Session};
use crate::writer::repetition;

impl Session {
    pub(super) fn disconnect_after_fault(&mut self) {
        self.open = None;
        self.deadlock_gate.end();
        if let Ok(restart_detector) =
            self.task().and_then(|(_, task)| self.shared.restart_detector(task.endpoint))
        {
            restart_detector.note_lost_connection();
        }
    }

    /// What an error before COMMIT means for the batch.
    pub(super) async fn failure(&mut self, error: DbError) -> Error {
        let fault = error.fault();
        let Some(Open { destination, uncommitted_rows: rows, .. }) = &self.open else {
            return error.into();
        };
        let (rows, rolls_back) = (*rows, destination.table.can_roll_back());
        let error = Error::from(error).at(format_args!("writing to {}", destination.table.name));
        match fault {
            Fault::Contention => self.deadlock_gate.note_loss(),
            // After a failover, a new connection may reach the server that takes writes.
            Fault::Connection | Fault::Unavailable => self.disconnect_after_fault(),
            Fault::Row | Fault::Job => return error,
        }
        if rolls_back {
            return error;
        }
        let doubt =
            format!("The table cannot roll back, so some of a batch's {rows} rows may be in it");
        self.repeat_if_harmless(error, &doubt).await
    }

    async fn repeat_if_harmless(&mut self, error: Error, doubt: &str) -> Error {
        let in_doubt = |rest: &str| Error::in_doubt(format_args!("{error}. {doubt}{rest}"));
        match self.assess_repetition().await {
            Ok(Repetition::Harmless) => error,
            Ok(_) => in_doubt(
                ", and writing them again could double them or a trigger's work; check the target with `datax-rs verify`",
            ),
            Err(later) => in_doubt(&format!(". Then {later}")),
        }
    }

    /// Finds out whether a COMMIT that got no answer has taken effect.
    pub(super) async fn settle(
        &mut self,
        error: Error,
        task_progress: &TaskProgress,
        rows: usize,
    ) -> Result<()> {
        self.disconnect_after_fault();
        let Some(ledger) = self.shared.ledger.clone() else {
            let doubt = format!(
                "A commit got no answer, which only --resume can settle, so {rows} rows may or may not be in the target"
            );
            return Err(self.repeat_if_harmless(error, &doubt).await);
        };
        let (id, endpoint) = self.task().map(|(id, task)| (id, task.endpoint))?;
        let mut backoff = Backoff::new(self.shared.run_options.retry_window);
        loop {
            let asking = async {
                ledger
                    .has_committed(
                        &mut self.connected().await?.connection.conn,
                        endpoint,
                        id,
                        task_progress,
                    )
                    .await
            };
            match asking.await {
                Ok(true) => return Ok(()),
                Ok(false) => return Err(error),
                Err(error) => {
                    self.disconnect_after_fault();
                    backoff.retry(error, "Asking the ledger again about a commit").await?;
                }
            }
        }
    }

    pub(super) async fn assess_repetition(&mut self) -> Result<Repetition> {
        if !repetition::meets_duplicates(&self.task()?.1.mode) {
            return Ok(Repetition::Doubles);
        }
        let has_generated_ids = self.has_generated_ids
            || self.open.as_ref().is_some_and(|open| open.destination.has_generated_ids);
        let mut backoff = Backoff::new(self.shared.run_options.retry_window);
        loop {
            let asking = async {
                let Open { connection, destination, .. } = self.connected().await?;
                Ok(repetition::assess(&mut connection.conn, destination, has_generated_ids).await?)
            };
            match asking.await {
                Err(error) => {
                    self.disconnect_after_fault();
                    backoff.retry(error, "Connecting again").await?;
                }
                known => return known,
            }
        }
    }
}

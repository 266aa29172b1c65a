//! The ledger as the connections that write see it.

use datax_engine::data::Standing;
use datax_engine::{Error, Result};

use super::MysqlLedger;
use super::book::RUN;
use crate::error::DbResult;
use crate::link::Link;
use crate::locks::seat;

const HOOK_SEAT: usize = 0;

pub fn overtaken() -> Error {
    Error::in_doubt(
        "the ledger is not as this run left it, as the target has lost commits or another run has taken the job over",
    )
}

impl MysqlLedger {
    /// Lets a new connection write for `task`. A session keeps its `seat`, and so ends its own
    /// lost connection.
    pub async fn seat_writer(
        &self,
        link: &mut Link,
        endpoint: usize,
        task: usize,
        seat: &mut Option<usize>,
    ) -> Result<()> {
        if !self.book(endpoint)?.is_owned(link, self.epoch(), task as i64).await? {
            return Err(overtaken());
        }
        let seat = *seat.get_or_insert_with(|| {
            let mut tenure = self.tenure();
            tenure.seats_given += 1;
            tenure.seats_given
        });
        Ok(seat::seize(link, &seat::name(&self.safeguards.job_id, seat), || Ok(())).await?)
    }

    /// Lets a new connection run preSql or postSql.
    pub async fn seat_hook(&self, link: &mut Link) -> DbResult<()> {
        let name = seat::name(&self.safeguards.job_id, HOOK_SEAT);
        seat::seize(link, &name, || self.check_claim()).await?;
        // A run that took over just before the seat was taken has not seen this connection.
        self.check_claim()
    }

    /// Fails if another run has taken a recorded run over.
    pub async fn check_owner(&self) -> Result<()> {
        let asking = self.at(0, |book, mut link| async move {
            Ok((book.is_owned(&mut link, self.epoch(), RUN).await?, link))
        });
        if asking.await? { Ok(()) } else { Err(overtaken()) }
    }

    /// Adds the task's new standing to the open transaction. False if that must not commit.
    pub async fn advance(
        &self,
        link: &mut Link,
        endpoint: usize,
        task: usize,
        standing: &Standing,
        sample: Option<&str>,
    ) -> DbResult<bool> {
        self.book(endpoint)?.advance(link, self.epoch(), task as i64, standing, sample).await
    }

    /// Whether the transaction that advanced the task to `standing` has committed.
    pub async fn has_committed(
        &self,
        link: &mut Link,
        endpoint: usize,
        task: usize,
        standing: &Standing,
    ) -> Result<bool> {
        match self.book(endpoint)?.commits(link, self.epoch(), task as i64).await? {
            Some(commits) if commits == standing.commits => Ok(true),
            Some(commits) if commits + 1 == standing.commits => Ok(false),
            _ => Err(overtaken()),
        }
    }
}

//! Keeps the rows of a `--subset` those of the instant at which the copy reads.

use std::sync::atomic::{AtomicUsize, Ordering};

use datax_database::Subset;
use datax_engine::{JobContainer, Result, retrying};
use datax_mysql::reader::ChosenRows;
use datax_mysql_schema::Notes;

use crate::database_copy::DatabaseCopy;
use crate::request::CopyRequest;
use crate::table_copy::TableCopy;

pub struct SubsetRows {
    subset: Subset,
    /// At first the survey's, which are of no one instant.
    pub chosen: ChosenRows,
    /// The number of the reader's instant at which they were chosen.
    instant: AtomicUsize,
}

impl SubsetRows {
    pub fn new(subset: Subset, request: &CopyRequest, tables: &[TableCopy], notes: &Notes) -> Self {
        let (others, own): (Vec<_>, Vec<_>) =
            tables.iter().partition(|table| table.rules.subset.is_empty());
        for table in others {
            notes.add(request.databases.map.key(&table.source), "not limited by --subset, as no foreign key ties it to those rows; --reference adds one");
        }
        let condition = |table: &TableCopy| {
            Some((request.databases.source.quote(&table.source), table.rules.filter()?.into()))
        };
        let chosen = ChosenRows::default();
        chosen.replace(own.into_iter().filter_map(condition).collect());
        Self { subset, chosen, instant: AtomicUsize::new(0) }
    }
}

impl DatabaseCopy {
    /// Chooses the rows again if the reader has a new instant. Gives the quoted tables whose rows may
    /// then be others.
    pub(crate) async fn renew_subset(&self, container: &JobContainer) -> Result<Vec<String>> {
        let reader = crate::job::reader_of(container);
        let Some((rows, reader)) = self.subset.as_ref().zip(reader) else { return Ok(Vec::new()) };
        let (runner, mut tables) = (reader.queries().runner(), Vec::new());
        // The instant may be lost during the walk too.
        while rows.instant.swap(reader.instant.number(), Ordering::Relaxed)
            != reader.instant.number()
        {
            let chosen =
                retrying(self.run_options.retry_window, || rows.subset.walk(&runner)).await?;
            tables = chosen.keys().cloned().collect();
            rows.chosen.replace(chosen);
        }
        runner.close().await;
        Ok(tables)
    }

    /// The condition for the source's rows of which the target is to have all.
    pub(crate) fn present_filter(&self, table: &TableCopy) -> Option<String> {
        let chosen = self
            .subset
            .as_ref()
            .and_then(|rows| rows.chosen.of(&self.request.databases.source.quote(&table.source)));
        chosen.map(|chosen| chosen.to_string()).or_else(|| table.rules.filter())
    }
}

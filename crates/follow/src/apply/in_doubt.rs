//! A repair leaves out the rows that were changing as its snapshot began. They come from the log.

use datax_binlog::RowChange;
use datax_database::apply::Output;
use datax_engine::{Error, Result};

use super::batch::Batch;
use super::window::RowsInDoubt;
use super::writes::Failure;
use crate::owner::Owner;

impl Owner {
    /// Comes before the repair, as such a row may hold a unique value that another row needs.
    pub async fn delete_rows_in_doubt(&mut self, rows: &RowsInDoubt) -> Result<()> {
        let (shape, epoch) = (&rows.table.written, self.epoch());
        // The target may lack any of these rows, so the deletes are not counted.
        let mut applier = self.applier(Output::Fenced(&epoch, &shape.name));
        applier.delete_keys(shape, &Vec::from_iter(rows.last_images.keys())).await?;
        Ok(applier.send().await?)
    }

    /// Comes after the repair, and after the rows have been deleted once more.
    pub async fn insert_last_images(&mut self, rows: &RowsInDoubt) -> Result<()> {
        let mut batch = Batch::new(&rows.table.written.key);
        for row in rows.last_images.values().flatten() {
            batch.add(RowChange { before: None, after: Some(row.clone()) });
        }
        self.write(&rows.table, &batch).await.map_err(|failure| match failure {
            Failure::Diverged(cause) => {
                Error::fatal(cause).at(format_args!("repairing {}", rows.table.name))
            }
            Failure::Server(error) => error.into(),
        })
    }
}

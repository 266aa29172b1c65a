//! A repair leaves out the rows that were changing as its snapshot began. They come from the log.

use std::rc::Rc;

use datax_binlog::Change;
use datax_mysql_client::DbResult;
use datax_mysql_client::sql::identifier;

use super::batch::Batch;
use super::window::RowsInDoubt;
use super::writes::Failure;
use crate::owner::Owner;

const KEYS_PER_DELETE: usize = 500;

impl Owner {
    /// Comes before the repair, as such a row may hold a unique value that another row needs.
    pub async fn delete_rows_in_doubt(&mut self, rows: &RowsInDoubt) -> DbResult<()> {
        let table = identifier(&rows.layout.name);
        let keys: Vec<_> = rows.last_images.keys().map(String::as_str).collect();
        for keys in keys.chunks(KEYS_PER_DELETE) {
            self.run(&format!("DELETE FROM {table} WHERE {}", rows.layout.has_any_key(keys)))
                .await?;
        }
        Ok(())
    }

    /// Comes after the repair. Gives the reason if the target refuses one of them.
    pub async fn insert_last_images(&mut self, rows: &RowsInDoubt) -> DbResult<Option<String>> {
        // The result then does not depend on how a server has read the condition for the other rows.
        self.delete_rows_in_doubt(rows).await?;
        let mut batch = Batch::new(Rc::clone(&rows.layout));
        for row in rows.last_images.values().flatten() {
            batch.add(Change { before: None, after: Some(row.clone()) });
        }
        match self.write(&batch).await {
            Ok(()) => Ok(None),
            Err(Failure::Diverged(cause)) => Ok(Some(cause)),
            Err(Failure::Server(error)) => Err(error),
        }
    }
}

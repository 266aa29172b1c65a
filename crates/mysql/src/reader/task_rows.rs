//! Turns the rows of a task's queries into its batches.

use datax_engine::api::{Position, RecordSender};
use datax_engine::{Error, Result};
use datax_mask::{Mask, TableMasks};
use datax_mysql_client::charsets::Collations;
use datax_mysql_client::sql::excerpt;
use datax_mysql_client::{DbError, DbResult, Endpoint};
use datax_record::Charset;
use sqlx::mysql::MySqlRow;

use super::chosen_rows::ChosenRows;
use super::held_rows::HeldRows;
use super::layout::ResultLayout;
use super::shared::Shared;
use super::snapshot::moved_rows::key_hash;
use super::streaming::SentRow;
use super::task::ReadTask;

pub struct TaskRows<'a> {
    pub task: &'a ReadTask,
    endpoint: &'a Endpoint,
    collations: &'a Collations,
    relabel: Option<&'a Charset>,
    masks: Option<&'a TableMasks>,
    pub chosen_rows: &'a ChosenRows,
    sender: &'a mut RecordSender,
    /// The result's layout and each column's mask, known from the first row on.
    layout: Option<(ResultLayout, Vec<Option<&'a Mask>>)>,
    mask_buffer: Vec<u8>,
}

impl<'a> TaskRows<'a> {
    pub async fn new(
        shared: &'a Shared,
        task: &'a ReadTask,
        sender: &'a mut RecordSender,
    ) -> Result<Self> {
        let endpoint = shared.endpoint(task.connection, task.alternative)?;
        Ok(Self {
            task,
            endpoint,
            collations: shared.collations(task.connection, endpoint).await?,
            relabel: shared.config.mandatory_encoding.as_ref(),
            masks: shared.config.masks_of(&task.query),
            chosen_rows: &shared.config.chosen_rows,
            sender,
            layout: None,
            mask_buffer: Vec::new(),
        })
    }

    /// Call with the first row of each query, before it is taken.
    pub fn begin(&mut self, row: &MySqlRow) -> Result<()> {
        let key_parts = self.task.order.as_ref().map_or(0, |order| order.parts.len());
        let scales = &self.task.facts.scales;
        let layout = ResultLayout::of(row, key_parts, scales, self.collations, self.relabel);
        let mut layout = layout.map_err(|error| self.at_query(error))?;
        match &self.layout {
            Some((earlier, _)) if earlier.is_like(&layout) => return Ok(()),
            Some(_) => {
                return Err(self.at_query(Error::fatal(
                    "a column has changed its type or collation while the table was read; run the job again from its start",
                )));
            }
            None => {}
        }
        for &(at, origin) in &self.task.facts.origins {
            if let Some(column) = layout.schema.get_mut(at) {
                column.origin = origin;
            }
        }
        let mask_of = |column: &datax_record::Column| self.masks?.get(&column.name);
        let by_column = layout.schema.iter().map(mask_of).collect();
        self.sender.begin(layout.schema.as_slice().into());
        self.layout = Some((layout, by_column));
        Ok(())
    }

    /// Says whether it is time to [`Self::flush`].
    #[inline]
    pub fn take(&mut self, row: &impl SentRow) -> Result<bool> {
        self.push(row).map_err(|error| self.at_query(error))?;
        if self.task.rows_can_move {
            self.sender.add_key_hash(key_hash(row, self.task));
        }
        Ok(self.sender.is_full())
    }

    pub async fn flush(&mut self, last: impl SentRow) -> Result<()> {
        let position = self.position_after(&last)?;
        drop(last);
        self.sender.flush(position).await
    }

    pub async fn take_all(&mut self, held: &mut HeldRows) -> Result<()> {
        while let Some(block) = held.take_block()? {
            for row in block.rows() {
                if self.take(&row)? {
                    self.flush(row).await?;
                }
            }
        }
        Ok(())
    }

    /// `None` for a task that has no order.
    pub fn position_after(&self, row: &impl SentRow) -> Result<Option<Position>> {
        let known = self.layout.as_ref().zip(self.task.order.as_ref());
        let position = known.map(|((layout, _), order)| layout.position_after(row, order));
        position.transpose().map_err(|error| self.at_query(error))
    }

    pub fn at_query(&self, error: impl Into<Error>) -> Error {
        let query = excerpt(&self.task.query.sql());
        error.into().at(format_args!("reading [{query}] from {}", self.endpoint))
    }

    #[inline]
    fn push(&mut self, row: &impl SentRow) -> DbResult<()> {
        let rows = self.sender.rows();
        match (&self.layout, self.masks) {
            (Some((layout, _)), None) => layout.push(row, rows),
            (Some((layout, by_column)), Some(masks)) => {
                layout.push_masked(row, rows, masks, by_column, &mut self.mask_buffer)
            }
            (None, _) => Err(DbError::Other("internal error: a row has no layout".to_owned())),
        }
    }
}

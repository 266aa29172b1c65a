//! How a result's rows become records, and the hidden key columns after them a position.

use datax_engine::api::Position;
use datax_mask::{Mask, TableMasks};
use datax_mysql_client::charsets::Collations;
use datax_mysql_client::{DbError, DbResult, ResultColumn};
use datax_record::{Charset, Column, Rows, Value};
use sqlx::mysql::MySqlRow;
use sqlx::{Column as _, Row};

use super::cells::Decoder;
use super::position::{KeyCell, KeyOrder};
use super::streaming::SentRow;

pub struct ResultLayout {
    pub schema: Vec<Column>,
    decoders: Vec<Decoder>,
    /// The key's columns, each with the server's name for its charset.
    key: Vec<(Column, String)>,
    /// The key's collations, which decide its order.
    key_collations: Vec<u16>,
}

impl ResultLayout {
    /// The last `hidden` columns are the key. `relabel` is the job's mandatoryEncoding.
    pub fn of(
        row: &MySqlRow,
        hidden: usize,
        scales: &[Option<u8>],
        collations: &Collations,
        relabel: Option<&Charset>,
    ) -> DbResult<Self> {
        let mut layout = Self {
            schema: Vec::new(),
            decoders: Vec::new(),
            key: Vec::new(),
            key_collations: Vec::new(),
        };
        for (index, sent) in row.columns().iter().enumerate() {
            let scale = scales.get(index).copied().flatten();
            let definition = ResultColumn::from_sqlx(sent, scale)?;
            let column = definition.to_column(collations, relabel)?;
            if index + hidden < row.len() {
                let is_expression = sent.origin().table_column().is_none();
                layout.decoders.push(Decoder::new(&column, is_expression));
                layout.schema.push(column);
            } else {
                layout.key_collations.push(definition.collation);
                layout.key.push((column, collations.get(definition.collation)?.charset.clone()));
            }
        }
        Ok(layout)
    }

    /// Whether the `other` layout's rows can be read with this one, and come in the same order.
    pub fn is_like(&self, other: &Self) -> bool {
        let kinds = |layout: &Self| -> Vec<_> {
            let key = layout.key.iter().map(|(column, _)| column);
            layout.schema.iter().chain(key).map(|column| column.kind.clone()).collect()
        };
        kinds(self) == kinds(other) && self.key_collations == other.key_collations
    }

    #[inline]
    pub fn push(&self, row: &impl SentRow, rows: &mut Rows) -> DbResult<()> {
        for (index, &decoder) in self.decoders.iter().enumerate() {
            rows.push(cell(row, index, decoder)?)
                .map_err(|error| DbError::Other(error.to_string()))?;
        }
        Ok(())
    }

    /// `buffer` is only room to work in.
    pub fn push_masked(
        &self,
        row: &impl SentRow,
        rows: &mut Rows,
        masks: &TableMasks,
        by_column: &[Option<&Mask>],
        buffer: &mut Vec<u8>,
    ) -> DbResult<()> {
        for (index, mask) in by_column.iter().enumerate() {
            let value = self.value(row, index)?;
            let value = match mask {
                Some(mask) => masks.apply(mask, value, buffer)?,
                None => value,
            };
            rows.push(value).map_err(|error| DbError::Other(error.to_string()))?;
        }
        Ok(())
    }

    #[inline(always)]
    pub fn value<'a>(&self, row: &'a impl SentRow, index: usize) -> DbResult<Value<'a>> {
        cell(row, index, self.decoders[index])
    }

    pub fn position_after(&self, row: &impl SentRow, order: &KeyOrder) -> DbResult<Position> {
        let mut cells = Vec::new();
        for (index, (column, charset)) in (self.decoders.len()..).zip(&self.key) {
            let value = cell(row, index, Decoder::new(column, false))?;
            cells.push(KeyCell { column, charset, value });
        }
        order.after(&cells)
    }
}

#[inline(always)]
fn cell(row: &impl SentRow, index: usize, decoder: Decoder) -> DbResult<Value<'_>> {
    let value = row.cell(index).map_or(Some(Value::Null), |bytes| decoder.decode(bytes));
    value.ok_or_else(|| DbError::Other(format!("column {} {}", index + 1, decoder.complaint())))
}

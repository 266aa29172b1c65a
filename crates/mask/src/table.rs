//! The masks of one table, and what they make of a value.

use std::collections::BTreeMap;

use datax_mysql_client::{DbError, DbResult, charsets};
use datax_record::{RowImage, Value};
use serde::{Deserialize, Serialize};

use crate::key::Key;
use crate::mask::Mask;
use crate::{dates, digits};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TableMasks {
    /// Each column's mask, by its name in lower case.
    pub columns: BTreeMap<String, Mask>,
    #[serde(skip)]
    pub key: Key,
}

impl PartialEq for TableMasks {
    /// Masks that have been read back have no key, so keys are told apart by their check values.
    fn eq(&self, other: &Self) -> bool {
        self.columns == other.columns
    }
}

impl TableMasks {
    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    pub fn get(&self, column: &str) -> Option<&Mask> {
        self.columns.get(&column.to_lowercase())
    }

    /// `value` is the source's answer to [`Mask::input`]. The result has its type.
    pub fn apply<'a>(
        &self,
        mask: &Mask,
        value: Value<'a>,
        buffer: &'a mut Vec<u8>,
    ) -> DbResult<Value<'a>> {
        Ok(match (mask, value) {
            (Mask::Null | Mask::Constant(_), _) | (_, Value::Null) => value,
            (Mask::Integer, Value::Long(number)) => Value::Long(digits::signed(&self.key, number)),
            (Mask::Integer, Value::Unsigned(number)) => {
                Value::Unsigned(digits::unsigned(&self.key, number))
            }
            (Mask::Date(days), Value::DateTime(at)) => {
                Value::DateTime(dates::shifted(&self.key, at, *days))
            }
            (
                Mask::Hash { .. } | Mask::Digits | Mask::Decimal | Mask::Name { .. },
                Value::Bytes(bytes),
            ) => {
                mask.rewrite(&self.key, bytes, buffer);
                Value::Bytes(buffer)
            }
            _ => {
                return Err(DbError::Other(
                    "a masked column has changed its type; run the command again".to_owned(),
                ));
            }
        })
    }

    /// Masks a value as a table stores it, with text in `charset`, and adds it to the `row`. Masked
    /// text is UTF-8. `None` if only the server can read the value.
    pub fn push_masked(
        &self,
        mask: &Mask,
        stored: Value<'_>,
        charset: &str,
        row: &mut RowImage,
    ) -> Option<()> {
        let text;
        let input = match (mask, stored) {
            (Mask::Null, _) | (_, Value::Null) => Value::Null,
            (Mask::Constant(constant), _) => Value::Bytes(constant.as_bytes()),
            (_, Value::Bytes(bytes)) if mask.gives_utf8() && charset != "binary" => {
                text = charsets::by_name(charset).decode(bytes).ok()?;
                Value::Bytes(text.as_bytes())
            }
            _ => stored,
        };
        row.push(self.apply(mask, input, &mut Vec::new()).ok()?);
        Some(())
    }
}

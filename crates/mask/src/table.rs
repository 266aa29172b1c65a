//! The masks of one table, and what they make of a value.

use std::collections::BTreeMap;

use datax_mysql_client::sql::{text_literal, utf8_literal};
use datax_mysql_client::{DbError, DbResult, charsets};
use datax_record::Value;
use serde::{Deserialize, Serialize};

use crate::digits;
use crate::key::Key;
use crate::mask::Mask;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TableMasks {
    /// By the column's name in lower case.
    pub columns: BTreeMap<String, Mask>,
    #[serde(skip)]
    pub key: Key,
}

impl PartialEq for TableMasks {
    /// One that has been read back has no key, so keys are told apart by their check values.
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
            (Mask::Hash { .. } | Mask::Digits | Mask::Decimal, Value::Bytes(bytes)) => {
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

    /// The same for a value that the binary log gives as an SQL literal. `None` if it cannot be read.
    pub fn apply_to_literal(&self, mask: &Mask, literal: &str) -> Option<String> {
        let mut masked = Vec::new();
        Some(match mask {
            _ if literal == "NULL" => literal.to_owned(),
            Mask::Null => "NULL".to_owned(),
            Mask::Constant(text) => utf8_literal(text),
            Mask::Integer if literal.starts_with('-') => {
                digits::signed(&self.key, literal.parse().ok()?).to_string()
            }
            Mask::Integer => digits::unsigned(&self.key, literal.parse().ok()?).to_string(),
            Mask::Decimal => {
                mask.rewrite(&self.key, literal.as_bytes(), &mut masked);
                String::from_utf8(masked).ok()?
            }
            Mask::Hash { .. } | Mask::Digits => {
                let (charset, bytes) = bytes_of(literal)?;
                mask.rewrite(&self.key, &bytes, &mut masked);
                text_literal(charset, &masked)
            }
        })
    }
}

/// The value of `'text'` or `_charset X'..'`, as UTF-8 unless it is binary.
fn bytes_of(literal: &str) -> Option<(&'static str, Vec<u8>)> {
    let (prefix, inside) = literal.strip_suffix('\'')?.split_once('\'')?;
    Some(match prefix.strip_prefix('_').and_then(|rest| rest.strip_suffix(" X")) {
        None => ("utf8mb4", inside.into()),
        Some("binary") => ("binary", hex::decode(inside).ok()?),
        Some(charset) => (
            "utf8mb4",
            charsets::by_name(charset)
                .decode(&hex::decode(inside).ok()?)
                .ok()?
                .into_owned()
                .into_bytes(),
        ),
    })
}

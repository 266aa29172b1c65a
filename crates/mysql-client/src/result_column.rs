//! A result's column definitions, from either driver, as the engine's columns.

use datax_record::{Charset, Column, ColumnType, EmptyText, Origin};
use mysql_async::consts::{ColumnFlags, ColumnType as Wire};
use serde::Deserialize;
use sqlx::Column as _;
use sqlx::mysql::MySqlColumn;

use crate::charsets::{self, Collations};
use crate::error::{DbError, DbResult};

pub const BINARY_COLLATION: u16 = 63;
/// The protocol's scale for a number whose digits are not fixed.
const FLOATING_SCALE: u8 = 31;

pub struct ResultColumn {
    name: String,
    wire: Wire,
    flags: ColumnFlags,
    pub collation: u16,
    length: u32,
    scale: Option<u8>,
}

impl From<&mysql_async::Column> for ResultColumn {
    fn from(column: &mysql_async::Column) -> Self {
        Self {
            name: column.name_str().into_owned(),
            wire: column.column_type(),
            flags: column.flags(),
            collation: column.character_set(),
            length: column.column_length(),
            scale: Some(column.decimals()).filter(|&scale| scale < FLOATING_SCALE),
        }
    }
}

impl ResultColumn {
    /// The definition sent with the rows themselves, which a prepared description can contradict
    /// (user variables, `CALL`, a table altered since). sqlx shows it only by serialising it, and
    /// drops the scale.
    pub fn from_sqlx(column: &MySqlColumn, scale: Option<u8>) -> DbResult<Self> {
        #[derive(Deserialize)]
        struct TypeInfo {
            r#type: String,
            flags: String,
            collation: u16,
            max_size: u32,
        }
        let info: TypeInfo = serde_json::to_value(column.type_info())
            .and_then(serde_json::from_value)
            .map_err(|error| DbError::Other(format!("unreadable column definition ({error})")))?;
        let wire = match info.r#type.as_str() {
            "Tiny" | "Short" | "Int24" | "Long" | "LongLong" => Wire::MYSQL_TYPE_LONGLONG,
            "Year" => Wire::MYSQL_TYPE_YEAR,
            "Decimal" | "NewDecimal" => Wire::MYSQL_TYPE_NEWDECIMAL,
            "Float" => Wire::MYSQL_TYPE_FLOAT,
            "Double" => Wire::MYSQL_TYPE_DOUBLE,
            "Bit" => Wire::MYSQL_TYPE_BIT,
            "Date" => Wire::MYSQL_TYPE_DATE,
            "Datetime" => Wire::MYSQL_TYPE_DATETIME,
            "Timestamp" => Wire::MYSQL_TYPE_TIMESTAMP,
            "Time" => Wire::MYSQL_TYPE_TIME,
            "Json" => Wire::MYSQL_TYPE_JSON,
            "Null" => Wire::MYSQL_TYPE_NULL,
            "Geometry" | "Vector" => Wire::MYSQL_TYPE_GEOMETRY,
            _ => Wire::MYSQL_TYPE_VAR_STRING,
        };
        let mut flags = ColumnFlags::empty();
        flags.set(ColumnFlags::UNSIGNED_FLAG, info.flags.contains("UNSIGNED"));
        flags.set(ColumnFlags::ENUM_FLAG, info.flags.contains("ENUM"));
        flags.set(ColumnFlags::AUTO_INCREMENT_FLAG, info.flags.contains("AUTO_INCREMENT"));
        Ok(Self {
            name: column.name().to_owned(),
            wire,
            flags,
            collation: info.collation,
            length: info.max_size,
            scale,
        })
    }

    /// ENUM and SET sort by position but compare as text; the rest have no usable order.
    pub fn has_ordered_type(&self) -> bool {
        use Wire::*;
        !self.flags.intersects(ColumnFlags::ENUM_FLAG | ColumnFlags::SET_FLAG)
            && !matches!(
                self.wire,
                MYSQL_TYPE_BIT
                    | MYSQL_TYPE_JSON
                    | MYSQL_TYPE_GEOMETRY
                    | MYSQL_TYPE_VECTOR
                    | MYSQL_TYPE_NULL
            )
    }

    /// `relabel` is the job's mandatoryEncoding.
    pub fn to_column(
        &self,
        collations: &Collations,
        relabel: Option<&Charset>,
    ) -> DbResult<Column> {
        use Wire::*;
        let unsigned = self.flags.contains(ColumnFlags::UNSIGNED_FLAG);
        let mut size = None;
        let kind = match self.wire {
            MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG
            | MYSQL_TYPE_LONGLONG => {
                size = Some(integer_bits(self.wire));
                if unsigned { ColumnType::UnsignedLong } else { ColumnType::Long }
            }
            MYSQL_TYPE_YEAR => ColumnType::Year,
            MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
                let scale = u32::from(self.scale.unwrap_or(0));
                size = Some(
                    self.length.saturating_sub(scale + u32::from(scale > 0) + u32::from(!unsigned)),
                );
                ColumnType::Decimal
            }
            MYSQL_TYPE_FLOAT => ColumnType::Float,
            MYSQL_TYPE_DOUBLE => ColumnType::Double,
            MYSQL_TYPE_BIT if self.length == 1 => ColumnType::Bool,
            MYSQL_TYPE_BIT => {
                size = Some(self.length);
                ColumnType::Bits
            }
            MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => ColumnType::Date,
            MYSQL_TYPE_DATETIME => ColumnType::DateTime,
            MYSQL_TYPE_TIMESTAMP => ColumnType::Timestamp,
            MYSQL_TYPE_TIME => ColumnType::Time,
            MYSQL_TYPE_JSON | MYSQL_TYPE_NULL => ColumnType::Text(charsets::by_name("utf8mb4")),
            MYSQL_TYPE_GEOMETRY | MYSQL_TYPE_VECTOR => ColumnType::Bytes,
            _ if self.collation == BINARY_COLLATION => {
                size = Some(self.length);
                ColumnType::Bytes
            }
            _ => {
                let collation = collations.get(self.collation)?;
                let is_label =
                    self.flags.intersects(ColumnFlags::ENUM_FLAG | ColumnFlags::SET_FLAG);
                let is_sized = self.wire != MYSQL_TYPE_BLOB && !is_label;
                size = Some(if is_sized {
                    self.length / collation.bytes_per_character
                } else {
                    self.length
                });
                ColumnType::Text(
                    relabel.cloned().unwrap_or_else(|| charsets::by_name(&collation.charset)),
                )
            }
        };
        let origin = match self.flags {
            flags if flags.contains(ColumnFlags::AUTO_INCREMENT_FLAG) => Origin::AutoIncrement,
            flags if flags.contains(ColumnFlags::ENUM_FLAG) => Origin::Enum(EmptyText::Unknown),
            _ if self.wire == Wire::MYSQL_TYPE_JSON => Origin::Json,
            _ => Origin::Other,
        };
        Ok(Column { size, scale: self.scale, origin, ..Column::new(&self.name, kind) })
    }
}

fn integer_bits(wire: Wire) -> u32 {
    match wire {
        Wire::MYSQL_TYPE_TINY => 8,
        Wire::MYSQL_TYPE_SHORT => 16,
        Wire::MYSQL_TYPE_INT24 => 24,
        Wire::MYSQL_TYPE_LONG => 32,
        _ => 64,
    }
}

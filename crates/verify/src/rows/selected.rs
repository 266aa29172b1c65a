//! The SQL with which one side reads one column.

use datax_mask::Mask;
use datax_record::{Charset, Column, ColumnType, TargetType};

/// Longer cells are hashed one by one, as a text past `max_allowed_packet` would become NULL.
const LONGEST_INLINE: u32 = 255;
/// How bytes, dates and times begin in a document's text.
const TYPED_STRING: &str = "\"(base64:|[0-9]{4}-|-?[0-9]{2,3}:)";

#[derive(Clone)]
pub struct Selected {
    /// The column's quoted name.
    pub name: String,
    pub value: String,
    /// A number that is 0 or NULL unless the value hides something.
    pub detail: Option<String>,
    pub is_integer: bool,
    /// Still to be applied to the value.
    pub mask: Option<Mask>,
    /// Text that is equal on two servers only if the values are. It holds no comma.
    pub checksum_text: String,
}

/// What a column's value may hide.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hidden {
    Nothing,
    EnumErrorValue,
    /// The bits of a SET that has the member `''`.
    SetBits,
    /// Which values inside the document are DECIMAL, dates or bytes, where their text does not show it.
    JsonTypes,
    /// Only whether the document has such values, as far as a server without JSON_TABLE can tell.
    AnyJsonType,
}

impl Selected {
    /// Text is converted to UTF-8, unless it `keeps_charset`.
    pub fn new(
        name: String,
        from: &Column,
        to: &TargetType,
        keeps_charset: bool,
        hidden: Hidden,
    ) -> Self {
        let value = match (&from.kind, to) {
            (ColumnType::Bool | ColumnType::Bits, TargetType::Bytes { .. }) => {
                format!("CAST({name} AS BINARY)")
            }
            // Servers send a BIT that has passed through a derived table in several ways.
            (ColumnType::Bool | ColumnType::Bits, _) => format!("CAST({name} AS UNSIGNED)"),
            // ZEROFILL would print leading zeros.
            (ColumnType::Decimal, _) => format!("{name} + 0"),
            (ColumnType::Text(Charset::Native { name: charset, .. }), _)
                if !keeps_charset && &**charset != "utf8mb4" =>
            {
                format!("CONVERT({name} USING utf8mb4)")
            }
            _ => name.clone(),
        };
        let detail = match hidden {
            Hidden::Nothing => None,
            Hidden::EnumErrorValue => Some(format!("({name} + 0 = 0)")),
            Hidden::SetBits => Some(format!("CAST({name} AS SIGNED)")),
            Hidden::AnyJsonType => Some(format!(
                "({} OR CONCAT({name}) REGEXP '{TYPED_STRING}' AND {name} <> CAST(CONCAT({name}) AS JSON))",
                is_hidden_decimal(&name)
            )),
            Hidden::JsonTypes => Some(format!(
                "(SELECT BIT_XOR(CRC32(CONCAT(datax_rs_place, JSON_TYPE(datax_rs_value)))) FROM JSON_TABLE(\
                 JSON_MERGE_PRESERVE(JSON_ARRAY({name}), COALESCE(JSON_EXTRACT({name}, '$**.*', '$**[*]'), JSON_ARRAY())), \
                 '$[*]' COLUMNS (datax_rs_place FOR ORDINALITY, datax_rs_value JSON PATH '$')) datax_rs_values \
                 WHERE JSON_TYPE(datax_rs_value) IN ('DATE', 'TIME', 'DATETIME', 'BLOB', 'BIT', 'OPAQUE') OR {})",
                is_hidden_decimal("datax_rs_value")
            )),
        };
        let text = checksum_text(&value, &from.kind, to);
        // `IS NULL` would also match a zero date.
        let checksum_text = format!(
            "IF({name} <=> NULL, 'N', CONCAT({text}, ' ', IFNULL({}, 0)))",
            detail.as_deref().unwrap_or("0")
        );
        let is_integer = matches!(from.kind, ColumnType::Long | ColumnType::UnsignedLong);
        Self { name, value, detail, is_integer, mask: None, checksum_text }
    }
}

/// Whether a JSON value is a DECIMAL that prints as a plain number does.
fn is_hidden_decimal(value: &str) -> String {
    format!(
        "JSON_TYPE({value}) = 'DECIMAL' AND CONCAT({value}) = CONCAT(CAST(CONCAT({value}) AS JSON))"
    )
}

/// A value's text for a checksum. Its first letter keeps apart values of two kinds that print alike.
fn checksum_text(value: &str, from: &ColumnType, to: &TargetType) -> String {
    let is_short = matches!(
        to,
        TargetType::Text { size: Some(..=LONGEST_INLINE), .. }
            | TargetType::Bytes { size: Some(..=LONGEST_INLINE) }
    );
    match from {
        ColumnType::Text(Charset::Declared { .. }) => "'unknown'".to_owned(),
        ColumnType::Text(_) | ColumnType::Bytes if is_short => format!("'b', HEX({value})"),
        ColumnType::Text(_) | ColumnType::Bytes => format!("'b', SHA2({value}, 256)"),
        // Servers print floats in different ways, and some drop digits. Powers of two are exact.
        ColumnType::Float | ColumnType::Double => {
            let exponent = format!("CAST(LEAST(FLOOR(LOG2(ABS({value}))), 1023) AS SIGNED)");
            let digits =
                format!("CAST(({value} + 0e0) / POW(2, {exponent}) * POW(2, 56) AS SIGNED)");
            format!(
                "'f', IF({value} + 0e0 = 0, CONCAT(ATAN2({value}, -1) < 0), CONCAT({digits}, 'p', {exponent}))"
            )
        }
        // A cast would turn a zero date into NULL.
        ColumnType::Date | ColumnType::DateTime | ColumnType::Timestamp => {
            format!("'d', {value}, SUBSTRING('0000-00-00 00:00:00.000000', LENGTH({value}) + 1)")
        }
        ColumnType::Time => format!("'t', TIME_FORMAT({value}, '%H:%i:%s.%f')"),
        ColumnType::Bool | ColumnType::Bits if matches!(to, TargetType::Bytes { .. }) => {
            "'unknown'".to_owned()
        }
        _ => format!("'n', {value} + 0"),
    }
}

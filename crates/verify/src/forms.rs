//! SQL that writes a cell as the same text on any server, and another value as another text.
//!
//! The target's column decides the form. A source value that the column cannot hold exactly keeps
//! a form of its own, so a lossy conversion never passes for a copy. No form of a target's cell
//! has a comma, so joined cells cannot be mistaken for each other.

use datax_mysql_client::charsets::name_of;
use datax_record::{Column, ColumnType as From, TargetType};

/// Longer cells are hashed, as a text past `max_allowed_packet` would become NULL.
const LONGEST_INLINE: u32 = 255;

pub fn of_target(cell: &str, kind: &TargetType) -> String {
    let form = match kind {
        TargetType::Integer { .. }
        | TargetType::Decimal { .. }
        | TargetType::Bit { .. }
        | TargetType::Year => {
            format!("{cell} + 0")
        }
        // A FLOAT's own text has only six digits.
        TargetType::Float | TargetType::Double => format!("{cell} + 0e0"),
        TargetType::Date | TargetType::DateTime { .. } | TargetType::Timestamp { .. } => {
            padded_date(cell)
        }
        TargetType::Time { .. } => format!("TIME_FORMAT({cell}, '%H:%i:%s.%f')"),
        TargetType::Text { size, .. } | TargetType::Bytes { size } => bytes(cell, *size),
        TargetType::Parsed => bytes(&convert(cell, "utf8mb4"), None),
    };
    unless_null(cell, &form)
}

pub fn of_source(cell: &str, from: &Column, kind: &TargetType) -> String {
    let is_floating = matches!(from.kind, From::Float | From::Double);
    let is_exact = is_integer(&from.kind) || from.kind == From::Decimal;
    let widened = format!("{cell} + 0e0");
    let printed =
        |charset| convert(if from.kind == From::Float { &widened } else { cell }, charset);
    // Binary, as older servers refuse to join ascii to other text.
    let as_is = format!("CAST({} AS BINARY)", printed("ascii"));
    let cast = |number: &str, scale: u8| format!("CAST({number} + 0 AS DECIMAL(65, {scale}))");
    let own_digits = cast(cell, from.scale.unwrap_or(0));
    let scale = if let TargetType::Decimal { scale, .. } = kind { *scale } else { 0 };
    let form = match (&from.kind, kind) {
        (From::Text(charset), TargetType::Text { charset: wanted, size }) => {
            bytes(&text(cell, name_of(charset), wanted), *size)
        }
        (From::Bytes, TargetType::Bytes { .. }) | (From::Time, TargetType::Time { .. }) => {
            return of_target(cell, kind);
        }
        (From::Bool | From::Bits, TargetType::Bytes { size }) => {
            bytes(&format!("CAST({cell} AS BINARY)"), *size)
        }
        (_, TargetType::Text { charset, size }) => {
            bytes(&text(&printed("utf8mb4"), "utf8mb4", charset), *size)
        }
        (_, TargetType::Bytes { size }) => bytes(&printed("utf8mb4"), *size),
        (_, TargetType::Parsed) => bytes(&printed("utf8mb4"), None),
        (sent, TargetType::Date | TargetType::DateTime { .. } | TargetType::Timestamp { .. })
            if sent.is_temporal() =>
        {
            padded_date(cell)
        }
        (_, TargetType::Date | TargetType::DateTime { .. } | TargetType::Timestamp { .. }) => {
            padded_date(&as_is)
        }
        (_, TargetType::Float | TargetType::Double) if is_floating => widened,
        (_, TargetType::Float | TargetType::Double) if is_exact => {
            unless_rounded(&cast(&widened, from.scale.unwrap_or(0)), &own_digits, &widened)
        }
        (_, TargetType::Float | TargetType::Double | TargetType::Time { .. }) => as_is,
        _ if is_floating => {
            unless_rounded(&cast(&widened, scale), &widened, &cast(&widened, scale))
        }
        (sent, _) if is_integer(sent) && scale == 0 => format!("{cell} + 0"),
        _ if is_exact && is_conversion(from, kind) => {
            unless_rounded(&cast(cell, scale), &own_digits, &cast(cell, scale))
        }
        _ if is_exact => cast(cell, scale),
        _ => as_is,
    };
    unless_null(cell, &form)
}

/// Whether the job may rightly store another value than it read.
pub fn is_conversion(from: &Column, kind: &TargetType) -> bool {
    let keeps = |scale: &u8| from.scale.is_some_and(|sent| sent <= *scale);
    !match (&from.kind, kind) {
        (
            sent,
            TargetType::Integer { .. }
            | TargetType::Decimal { .. }
            | TargetType::Bit { .. }
            | TargetType::Year,
        ) if is_integer(sent) => true,
        (From::Decimal, TargetType::Decimal { scale, .. }) => keeps(scale),
        (From::Float, TargetType::Float) | (From::Float | From::Double, TargetType::Double) => true,
        (
            From::Date,
            TargetType::Date | TargetType::DateTime { .. } | TargetType::Timestamp { .. },
        ) => true,
        (
            From::DateTime | From::Timestamp,
            TargetType::DateTime { scale } | TargetType::Timestamp { scale },
        )
        | (From::Time, TargetType::Time { scale }) => keeps(scale),
        (From::Text(charset), TargetType::Text { .. } | TargetType::Parsed) => {
            !charset.is_declared()
        }
        (From::Bytes, TargetType::Bytes { .. }) => true,
        _ => false,
    }
}

/// A cell as people would type it, cut short.
pub fn shown(cell: &str, kind: &TargetType) -> String {
    match kind {
        TargetType::Bytes { .. } => format!("CONCAT('0x', LEFT(HEX({cell}), 64))"),
        TargetType::Bit { .. } => format!("{cell} + 0"),
        _ => format!("LEFT({}, 64)", convert(cell, "utf8mb4")),
    }
}

fn is_integer(kind: &From) -> bool {
    matches!(kind, From::Long | From::UnsignedLong | From::Year | From::Bool | From::Bits)
}

/// `IS NULL` would also match a zero date.
fn unless_null(cell: &str, form: &str) -> String {
    format!("IF({cell} <=> NULL, 'N', CONCAT('V', {form}))")
}

fn convert(cell: &str, charset: &str) -> String {
    format!("CONVERT({cell} USING {charset})")
}

fn bytes(cell: &str, size: Option<u32>) -> String {
    match size {
        Some(..=LONGEST_INLINE) => format!("HEX({cell})"),
        _ => format!("SHA2({cell}, 256)"),
    }
}

/// A cast would turn a zero date into NULL.
fn padded_date(cell: &str) -> String {
    format!("CONCAT({cell}, SUBSTRING('0000-00-00 00:00:00.000000', LENGTH({cell}) + 1))")
}

fn unless_rounded(stored: &str, sent: &str, form: &str) -> String {
    format!("IF({stored} = {sent}, CONCAT({form}), 'rounded')")
}

/// The server turns a character that the charset lacks into `?`, as a lenient target would have.
fn text(cell: &str, sent: &str, wanted: &str) -> String {
    let converted = convert(cell, wanted);
    if wanted == sent || wanted == "utf8mb4" {
        return converted;
    }
    let digest = |text: &str| format!("SHA2({}, 256)", convert(text, "utf8mb4"));
    format!(
        "IF({} = {}, {converted}, {})",
        digest(&converted),
        digest(cell),
        convert("'lost in conversion'", wanted)
    )
}

//! Conditions that find a source's values which another type would take, but store as others.

use datax_mysql_client::TableColumn;
use datax_mysql_client::sql::identifier;
use datax_record::TargetType as Type;

/// The condition, and the kind of value that it finds. `None` if every value is kept or refused.
pub fn altered(from: &TableColumn, to: &TableColumn) -> Option<(String, &'static str)> {
    let cell = identifier(&from.name);
    let text = format!("CONVERT({cell} USING utf8mb4)");
    let is_text = matches!(from.kind, Type::Text { .. } | Type::Bytes { .. } | Type::Parsed);
    let any = |kind| Some((format!("NOT {cell} <=> NULL"), kind));
    let fraction = |kept: u8| {
        let condition = format!("{text} REGEXP ':[0-9]+[.][0-9]{{{kept}}}0*[1-9]'");
        (is_text || scale(from)? > kept)
            .then_some((condition, "a fraction of a second that would be lost"))
    };
    match (&from.kind, &to.kind) {
        _ if from.declared == to.declared => None,
        (_, Type::Bytes { size: Some(size) }) if to.type_name() == "binary" => {
            let bytes = if matches!(from.kind, Type::Bytes { .. }) { &cell } else { &text };
            Some((
                format!("LENGTH({bytes}) < {size}"),
                "a value that would be padded with zero bytes",
            ))
        }
        (own, Type::Text { .. } | Type::Bytes { .. } | Type::Parsed) if own.is_temporal() => {
            fraction(0)
        }
        (_, Type::Text { .. }) if is_text && to.type_name() == "char" => Some((
            format!("CAST(RIGHT({text}, 1) AS BINARY) = ' '"),
            "a trailing space that would be cut",
        )),
        (_, Type::Text { .. } | Type::Bytes { .. } | Type::Parsed) => None,
        (own, held) if !is_text && own.is_temporal() != held.is_temporal() => {
            any("values of another kind")
        }
        (Type::Time { .. }, Type::Time { scale }) => fraction(*scale),
        (Type::Time { .. }, _) => any("times without a date"),
        (_, Type::Time { scale }) if is_text => {
            let (condition, _) = fraction(*scale)?;
            Some((
                format!("{condition} OR {text} REGEXP '[0-9]-[0-9]'"),
                "a date or a fraction of a second that would be lost",
            ))
        }
        (_, Type::Time { .. }) => any("dates that would be lost"),
        (_, Type::Date) => {
            Some((format!("{text} REGEXP '[ T].*[1-9]'"), "a time of day that would be lost"))
        }
        (_, Type::DateTime { scale } | Type::Timestamp { scale }) => fraction(*scale),
        _ if is_text => {
            let inexact = inexact(&format!("CAST({text} AS DECIMAL(65, 30))"), Some(30), to);
            let condition = format!(
                "{text} REGEXP '^[-+]?0[0-9]' OR {}",
                inexact.as_deref().unwrap_or("FALSE")
            );
            Some((condition, "a number that would be rounded, or lose its leading zeros"))
        }
        (Type::Float, Type::Float | Type::Double) | (Type::Double, Type::Double)
            if scale(to).is_none_or(|kept| scale(from).is_some_and(|own| own <= kept)) =>
        {
            None
        }
        (Type::Year, Type::Year) => None,
        (Type::Float | Type::Double, _) => {
            Some((inexact(&format!("({cell} + 0e0)"), None, to)?, ROUNDED))
        }
        _ => Some((inexact(&format!("({cell} + 0)"), scale(from), to)?, ROUNDED)),
    }
}

const ROUNDED: &str = "a number that would be rounded";

/// Digits after the point, where the type fixes them.
fn scale(column: &TableColumn) -> Option<u8> {
    match column.kind {
        Type::Decimal { scale, .. }
        | Type::DateTime { scale }
        | Type::Timestamp { scale }
        | Type::Time { scale } => Some(scale),
        Type::Float | Type::Double => column.declared.split([',', ')']).nth(1)?.parse().ok(),
        _ => Some(0),
    }
}

/// The condition that `to` does not store the `number`. It has `digits` after its point, or is a double.
fn inexact(number: &str, digits: Option<u8>, to: &TableColumn) -> Option<String> {
    let mut tests = Vec::new();
    if let Some(kept) = scale(to).filter(|&kept| digits.is_none_or(|digits| digits > kept)) {
        tests.push(format!("CAST({number} AS DECIMAL(65, {kept})) <> {number}"));
    }
    let double = format!("({number} + 0e0)");
    if let (Type::Float | Type::Double, Some(digits)) = (&to.kind, digits) {
        tests.push(format!("CAST({double} AS DECIMAL(65, {digits})) <> {number}"));
    }
    match to.kind {
        // Not every server can cast to FLOAT. Veltkamp's split keeps a double's first 24 bits, and
        // the smallest FLOAT is 2 to the power of -149.
        Type::Float => tests.push(format!(
            "IF(ABS({double}) > 1e39, TRUE, {double} * 536870913 - ({double} * 536870913 - {double}) <> {double} \
             OR {double} * POW(2, 149) <> FLOOR({double} * POW(2, 149)))"
        )),
        Type::Year => tests.push(format!("{number} BETWEEN 1 AND 99")),
        Type::Bit { width: 1 } => tests.push(format!("{number} NOT IN (0, 1)")),
        _ => {}
    }
    (!tests.is_empty()).then(|| tests.join(" OR "))
}

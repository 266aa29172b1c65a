//! Conditions that find a source's values which a narrower column would refuse.

use datax_mysql_client::TableColumn;
use datax_mysql_client::sql::{identifier, is_plain_word, utf8_literal};
use datax_mysql_schema::{Dialect, Item};
use datax_record::TargetType;

const NUMBER: &str =
    "^[[:space:]]*[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?[[:space:]]*$";
const SHAPES: [&str; 6] =
    ["point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon"];
const HOLD_ALL_CHARACTERS: [&str; 5] = ["utf8mb4", "utf16", "utf16le", "utf32", "gb18030"];

/// The tests for values that do not fit, each with the kind of value that it finds. `held` is the definition
/// of `to`.
pub fn misfits(
    from: &TableColumn,
    to: &TableColumn,
    held: &Item,
    target: &Dialect,
) -> Vec<(String, &'static str)> {
    let cell = identifier(&from.name);
    let mut found = Vec::new();
    if from.nullable && !to.nullable {
        found.push((format!("{cell} <=> NULL"), "a NULL"));
    }
    if let Some(srid) = held.srid() {
        found.push((format!("ST_SRID({cell}) <> {srid}"), "a shape with another SRID"));
    }
    if from.declared == to.declared && charset(from) == charset(to) {
        return found;
    }
    let is_text = matches!(from.kind, TargetType::Text { .. });
    let text = format!("CONVERT({cell} USING utf8mb4)");
    match &to.kind {
        TargetType::Text { .. } if ["enum", "set"].contains(&to.type_name()) => {
            let keeps_error_value = from.type_name() == "enum" && to.type_name() == "enum";
            let is_valid =
                if keeps_error_value { format!("{cell} + 0 > 0 AND ") } else { String::new() };
            let test = non_members(&text, to, held).map(|test| format!("{is_valid}{test}"));
            found.extend(test.map(|test| (test, "a value that is no member")));
        }
        TargetType::Bytes { .. } if SHAPES.contains(&to.type_name()) => {
            let test = format!("ST_GeometryType({cell}) <> '{}'", to.type_name().to_uppercase());
            found.push((test, "a shape of another type"));
        }
        TargetType::Text { .. } | TargetType::Bytes { .. } => {
            if let (TargetType::Bytes { .. }, Some(wanted)) = (&from.kind, charset(to)) {
                let test = format!("NOT CAST(CONVERT({cell} USING {wanted}) AS BINARY) <=> {cell}");
                found.push((test, "bytes that are no text in its charset"));
            }
            found.extend(too_long(&cell, from, to).map(|test| (test, "a value that is too long")));
            if let Some(wanted) = charset(to).filter(|wanted| {
                is_text && charset(from) != Some(wanted) && !HOLD_ALL_CHARACTERS.contains(wanted)
            }) {
                let kept = format!("CONVERT(CONVERT({cell} USING {wanted}) USING utf8mb4)");
                found.push((
                    format!("CAST({kept} AS BINARY) <> CAST({text} AS BINARY)"),
                    "a character that its charset lacks",
                ));
            }
        }
        TargetType::Parsed if is_text && to.type_name() == "json" => {
            found.push((format!("NOT JSON_VALID({text})"), "text that is no JSON"));
            found.push((repeats_key(&text), "a document with a repeated key"));
        }
        TargetType::Timestamp { .. }
            if matches!(from.kind, TargetType::Date | TargetType::DateTime { .. }) =>
        {
            let last = if target.is_mariadb_from((11, 5, 0)) {
                "2106-02-07 06:28:16"
            } else {
                "2038-01-19 03:14:08"
            };
            found.push((
                format!("{cell} <> 0 AND ({cell} < '1970-01-01 00:00:01' OR {cell} >= '{last}')"),
                "a date out of range",
            ));
        }
        TargetType::Integer { .. }
        | TargetType::Decimal { .. }
        | TargetType::Float
        | TargetType::Double
            if is_text =>
        {
            found.push((format!("{text} NOT REGEXP '{NUMBER}'"), "text that is no number"));
        }
        _ => {}
    }
    let number = match is_text {
        true if to.kind == TargetType::Float => format!("{text} + 0e0"),
        true => format!("CAST({text} AS DECIMAL(65, 30))"),
        false => format!("{cell} + 0"),
    };
    if !(from.kind.is_temporal()
        || matches!(from.kind, TargetType::Bytes { .. } | TargetType::Parsed))
    {
        found.extend(out_of_range(&number, from, to).map(|test| (test, "a number out of range")));
    }
    found
}

/// The value that `to` stores, if that can be the same for two values of `from`.
pub fn rounded(from: &TableColumn, to: &TableColumn) -> Option<String> {
    let digits = |kind: &TargetType| match *kind {
        TargetType::Integer { .. } | TargetType::Year | TargetType::Bit { .. } => Some(0),
        TargetType::Date => None,
        TargetType::Decimal { scale, .. }
        | TargetType::DateTime { scale }
        | TargetType::Timestamp { scale }
        | TargetType::Time { scale } => Some(scale),
        _ => Some(u8::MAX),
    };
    let (cell, kept) = (identifier(&from.name), digits(&to.kind));
    Some(match (&to.kind, kept) {
        _ if digits(&from.kind) <= kept => return None,
        (_, None) => format!("DATE({cell})"),
        (TargetType::Time { .. }, Some(scale)) => format!("CAST({cell} AS TIME({scale}))"),
        (kind, Some(scale)) if kind.is_temporal() => format!("CAST({cell} AS DATETIME({scale}))"),
        (_, Some(scale)) => format!("CAST({cell} AS DECIMAL(65, {scale}))"),
    })
}

/// Parsing keeps one member for each key, so it then leaves fewer colons.
fn repeats_key(text: &str) -> String {
    let colons = |text: &str| {
        let mut text = text.to_owned();
        for (escape, plain) in [(r"\\", "_"), (r"\u003a", ":"), (r"\u003A", ":")] {
            text = format!("REPLACE({text}, {}, '{plain}')", utf8_literal(escape));
        }
        format!("LENGTH({text}) - LENGTH(REPLACE({text}, ':', ''))")
    };
    let parsed = format!("CONCAT(JSON_EXTRACT({text}, '$'))");
    format!("IF(JSON_VALID({text}), {} > {}, FALSE)", colons(text), colons(&parsed))
}

fn charset(column: &TableColumn) -> Option<&str> {
    let name = column.collation.as_deref()?.split('_').next().filter(|name| is_plain_word(name))?;
    Some(if name == "utf8mb3" { "utf8" } else { name })
        .filter(|_| matches!(column.kind, TargetType::Text { .. }))
}

fn too_long(cell: &str, from: &TableColumn, to: &TableColumn) -> Option<String> {
    let size = |column: &TableColumn| match column.kind {
        TargetType::Text { size, .. } | TargetType::Bytes { size } => size,
        _ => None,
    };
    let counts_characters =
        |column: &TableColumn| ["char", "varchar"].contains(&column.type_name());
    let limit = size(to)?;
    let is_same_unit =
        !counts_characters(from) && charset(from) == charset(to) || counts_characters(to);
    let longest = size(from).map(|size| u64::from(size) * if is_same_unit { 1 } else { 4 });
    if from.kind.is_temporal() || longest.is_some_and(|longest| longest <= limit.into()) {
        return None;
    }
    let text = format!("CONVERT({cell} USING {})", charset(to).unwrap_or("utf8mb4"));
    Some(match (to.type_name(), &from.kind) {
        ("char", _) => format!("CHAR_LENGTH(RTRIM({text})) > {limit}"),
        ("varchar", _) => format!("CHAR_LENGTH({text}) > {limit}"),
        (_, TargetType::Bytes { .. } | TargetType::Bit { .. }) => {
            format!("LENGTH({cell}) > {limit}")
        }
        _ => format!("LENGTH({text}) > {limit}"),
    })
}

fn non_members(text: &str, to: &TableColumn, held: &Item) -> Option<String> {
    let members = held.members();
    // A server may print an emoji as `?`, and bytes in hexadecimal.
    if members.iter().any(|member| member.contains('?') || !member.starts_with('\'')) {
        return None;
    }
    // The target would store its own spelling of a member.
    let text = format!("{text} COLLATE utf8mb4_bin");
    if to.type_name() == "enum" {
        return Some(format!("({text} NOT IN ({}) OR {text} LIKE '% ')", members.join(",")));
    }
    let known: Vec<_> =
        members.iter().map(|member| format!("(FIND_IN_SET({member}, {text}) > 0)")).collect();
    Some(format!(
        "{text} <> '' AND CHAR_LENGTH({text}) - CHAR_LENGTH(REPLACE({text}, ',', '')) >= {}",
        known.join(" + ")
    ))
}

fn out_of_range(number: &str, from: &TableColumn, to: &TableColumn) -> Option<String> {
    let span = |kind: &TargetType| match *kind {
        TargetType::Integer { bits, unsigned: false } => {
            Some((-(1i128 << (bits - 1)), (1i128 << (bits - 1)) - 1))
        }
        TargetType::Integer { bits, .. } | TargetType::Bit { width: bits @ 2..=64 } => {
            Some((0, (1i128 << bits) - 1))
        }
        _ => None,
    };
    let negative =
        if to.declared.contains("unsigned") { format!(" OR {number} < 0") } else { String::new() };
    match (span(&from.kind), span(&to.kind), &to.kind) {
        (Some(own), Some(room), _) if room.0 <= own.0 && own.1 <= room.1 => None,
        (_, Some((min, max)), _) => Some(format!("{number} <= {min} - 1 OR {number} >= {max} + 1")),
        (_, _, TargetType::Decimal { whole_digits, scale }) => Some(format!(
            "ABS(ROUND({number}, {scale})) >= 1{}{negative}",
            "0".repeat(*whole_digits as usize)
        )),
        (_, _, TargetType::Float) if from.kind != TargetType::Float => {
            Some(format!("ABS({number}) > {:e}{negative}", f64::from(f32::MAX)))
        }
        (_, _, TargetType::Year) if from.kind != TargetType::Year => {
            Some(format!("NOT ({number} BETWEEN 0 AND 99 OR {number} BETWEEN 1901 AND 2155)"))
        }
        _ => None,
    }
}

//! Table lists: entries split at commas, and ranges such as `t_[00-31]` expanded.

use std::ops::RangeInclusive;

use crate::node::Node;
use crate::quota::Resource;

/// The most tables that one reader or writer may name.
pub const MAX_TABLES: usize = 100_000;
/// Room for a database and a table name of 64 four-byte characters each, with quotes.
const MAX_RANGE_BYTES: usize = 600;

/// Expands a `table` key. `room` is how many tables the plugin may still name.
pub fn read_tables(node: &Node<'_>, room: &mut usize) -> Vec<String> {
    let mut tables = Vec::new();
    for item in node.items() {
        let Some(entry) = item.trimmed() else { continue };
        let admitted = item.accept(measure(entry, *room)).and_then(|(count, bytes)| {
            item.reserve(Resource::Tables, count)?;
            item.reserve(Resource::SqlBytes, bytes)?;
            item.accept(expand_tables(entry, *room))
        });
        let expanded = admitted.unwrap_or_default();
        *room -= expanded.len();
        tables.extend(expanded);
    }
    tables
}

pub fn expand_tables(entry: &str, room: usize) -> Result<Vec<String>, String> {
    let mut tables = Vec::with_capacity(measure(entry, room)?.0);
    for name in names(entry) {
        match Range::parse(name)? {
            Some(Range { prefix, numbers, width, suffix }) => {
                tables.extend(numbers.map(|number| format!("{prefix}{number:0width$}{suffix}")))
            }
            None => tables.push(name.to_owned()),
        }
    }
    Ok(tables)
}

/// How many tables an entry names, and at most how many bytes their names have.
fn measure(entry: &str, room: usize) -> Result<(usize, usize), String> {
    let (mut count, mut bytes) = (0, 0);
    for name in names(entry) {
        let further =
            Range::parse(name)?.map_or(0, |range| range.numbers.end() - range.numbers.start());
        if further >= (room - count) as u64 {
            return Err(too_many());
        }
        count += further as usize + 1;
        bytes += (further as usize + 1) * name.len();
    }
    Ok((count, bytes))
}

fn names(entry: &str) -> impl Iterator<Item = &str> {
    split_at_commas(entry).map(str::trim).filter(|name| !name.is_empty())
}

fn too_many() -> String {
    format!("names more tables than the limit of {MAX_TABLES}; split the job")
}

struct Range<'a> {
    prefix: &'a str,
    numbers: RangeInclusive<u64>,
    /// The width to which numbers are padded with zeros.
    width: usize,
    suffix: &'a str,
}

impl<'a> Range<'a> {
    /// The range that `name` holds; `None` for a plain name.
    fn parse(name: &'a str) -> Result<Option<Self>, String> {
        let Some((prefix, first, last, suffix)) = range_parts(name) else { return Ok(None) };
        if name.len() > MAX_RANGE_BYTES {
            return Err("holds a range too long to be a table name; shorten it".to_owned());
        }
        let number = |digits: &str| digits.parse::<u64>().map_err(|_| too_many());
        let (first, last) = ((number(first)?, first), (number(last)?, last));
        let ((low, low_text), (high, _)) =
            if first.0 <= last.0 { (first, last) } else { (last, first) };
        let width = if low_text.starts_with('0') { low_text.len() } else { 0 };
        Ok(Some(Self { prefix, numbers: low..=high, width, suffix }))
    }
}

/// Commas inside backticks or parentheses, as in `t PARTITION (a, b)`, are part of the name.
pub fn split_at_commas(entry: &str) -> impl Iterator<Item = &str> {
    let (mut quoted, mut depth) = (false, 0usize);
    entry.split(move |c| {
        match c {
            '`' => quoted = !quoted,
            '(' if !quoted => depth += 1,
            ')' if !quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        c == ',' && !quoted && depth == 0
    })
}

fn range_parts(name: &str) -> Option<(&str, &str, &str, &str)> {
    let (prefix, rest) = name.split_once('[')?;
    let (range, suffix) = rest.split_once(']')?;
    let (first, last) = range.split_once('-')?;
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_name = prefix.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '.');
    (is_name && !prefix.is_empty() && is_number(first) && is_number(last))
        .then_some((prefix, first, last, suffix))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(entry: &str) -> String {
        expand_tables(entry, MAX_TABLES).unwrap().join("|")
    }

    #[test]
    fn ranges_expand_as_in_datax() {
        assert_eq!(expand("db.t_[08-10]_x , u"), "db.t_08_x|db.t_09_x|db.t_10_x|u");
        assert_eq!(expand("t[10-9]"), "t9|t10");
        assert_eq!(expand("t[2-001]"), "t001|t002");
    }

    #[test]
    fn quoted_names_stay_whole() {
        assert_eq!(
            expand("`a,b`,`t[0-1]`,t partition (p, q),"),
            "`a,b`|`t[0-1]`|t partition (p, q)"
        );
    }

    #[test]
    fn ranges_past_the_limit_are_refused_without_expanding() {
        assert_eq!(expand_tables("t[1-100000]", MAX_TABLES).unwrap().len(), MAX_TABLES);
        for entry in [
            "t[0-100000]",
            "t[1-100000],u",
            "t[0-18446744073709551615]",
            "t[0-99999999999999999999]",
        ] {
            assert!(expand_tables(entry, MAX_TABLES).unwrap_err().contains("limit"), "{entry}");
        }
        assert!(expand_tables(&format!("t[{}-1]", "0".repeat(70_000)), MAX_TABLES).is_err());
    }
}

//! MySQL's partial updates of JSON, applied to a document's text. What they do not touch keeps its
//! bytes, so that no number is read and printed again.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::cursor::Cursor;
use crate::json;

#[derive(Clone, Copy)]
enum Change<'a> {
    Replace(&'a str),
    Insert(&'a str),
    Remove,
}

/// `None` if the `diffs` are damaged, or do not fit the `document`.
pub fn apply(document: &[u8], mut diffs: Cursor<'_>, marks_doubles: bool) -> Option<String> {
    let mut text = str::from_utf8(document).ok()?.to_owned();
    while let Some(operation) = diffs.byte() {
        let mut field = || diffs.length().and_then(|length| diffs.bytes(length));
        let path = str::from_utf8(field()?).ok()?.strip_prefix('$')?;
        let value = if operation < 2 { json::to_text(field()?, marks_doubles) } else { None };
        let change = match (operation, &value) {
            (0, Some(value)) => Change::Replace(value),
            (1, Some(value)) => Change::Insert(value),
            (2, _) => Change::Remove,
            _ => return None,
        };
        text = edit(&text, path, change, 0)?;
    }
    Some(text)
}

fn edit(text: &str, path: &str, change: Change<'_>, depth: usize) -> Option<String> {
    match (path.split_at_checked(1), change) {
        _ if depth > datax_mysql_client::json::MAX_DEPTH => None,
        (Some((".", path)), _) => edit_object(text, path, change, depth),
        (Some(("[", path)), _) => edit_array(text, path, change, depth),
        (None, Change::Replace(value)) if path.is_empty() => Some(value.to_owned()),
        _ => None,
    }
}

fn edit_object(text: &str, path: &str, change: Change<'_>, depth: usize) -> Option<String> {
    let (key, rest) = if path.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(path).into_iter::<String>();
        (strings.next()?.ok()?, &path[strings.byte_offset()..])
    } else {
        let (key, rest) = path.split_at(path.find(['.', '[']).unwrap_or(path.len()));
        (key.to_owned(), rest)
    };
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
    // The server keeps shorter keys first.
    let members =
        members.into_iter().map(|(key, value)| ((key.len(), key), value.get().to_owned()));
    let (mut members, key) = (BTreeMap::from_iter(members), (key.len(), key));
    let old = members.remove(&key);
    members.extend(match change {
        Change::Insert(value) if rest.is_empty() => Some((key, value.to_owned())),
        Change::Remove if rest.is_empty() => old.map(|_| None)?,
        _ => Some((key, edit(&old?, rest, change, depth + 1)?)),
    });
    let member = |((_, key), value)| format!("{}: {value}", serde_json::Value::String(key));
    Some(format!("{{{}}}", Vec::from_iter(members.into_iter().map(member)).join(", ")))
}

fn edit_array(text: &str, path: &str, change: Change<'_>, depth: usize) -> Option<String> {
    let (index, rest) = path.split_once(']')?;
    let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
    let mut items = Vec::from_iter(items.into_iter().map(|item| item.get().to_owned()));
    let at = match index.strip_prefix("last") {
        Some("") => items.len().checked_sub(1)?,
        Some(back) => {
            items.len().checked_sub(1)?.checked_sub(back.strip_prefix('-')?.parse().ok()?)?
        }
        None => index.parse().ok()?,
    };
    match change {
        Change::Insert(value) if rest.is_empty() => {
            items.insert(at.min(items.len()), value.to_owned())
        }
        Change::Remove if rest.is_empty() && at < items.len() => drop(items.remove(at)),
        _ => items[at] = edit(items.get(at)?, rest, change, depth + 1)?,
    }
    Some(format!("[{}]", items.join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_value_changes() {
        let document = r#"{"b": [1.10, {"c": 1e300}], "a b": null}"#;
        for (path, change, expected) in [
            (".b[last].c", Change::Replace("2"), r#"{"b": [1.10, {"c": 2}], "a b": null}"#),
            (".zz", Change::Insert("2"), r#"{"b": [1.10, {"c": 1e300}], "zz": 2, "a b": null}"#),
            (".b[9]", Change::Insert("2"), r#"{"b": [1.10, {"c": 1e300}, 2], "a b": null}"#),
            (r#"."a b""#, Change::Remove, r#"{"b": [1.10, {"c": 1e300}]}"#),
        ] {
            assert_eq!(edit(document, path, change, 0).as_deref(), Some(expected));
        }
        assert_eq!(edit(document, ".b[2]", Change::Remove, 0), None);
    }
}

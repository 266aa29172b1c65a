//! The patterns by which flags name tables. Between servers, they may be written `db.table`.

use wildmatch::WildMatch;

/// A name to be matched.
#[derive(Clone, Copy)]
pub struct Named<'a> {
    /// `None` if a dot in a pattern is only a dot.
    pub database: Option<&'a str>,
    pub name: &'a str,
}

impl Named<'_> {
    pub fn matches(self, pattern: &str) -> bool {
        let matches_both = |database, part: &str| {
            part.split_once('.').is_some_and(|(own, name)| {
                matches(unquoted(own), database) && matches(unquoted(name), self.name)
            })
        };
        matches(pattern, self.name)
            || self
                .database
                .is_some_and(|database| pattern.split(',').any(|part| matches_both(database, part)))
    }

    /// Whether the `text` spells it out.
    pub fn is(self, text: &str) -> bool {
        self.spellings().any(|own| own == text)
    }

    /// The most exact comes first.
    pub fn spellings(self) -> impl Iterator<Item = String> {
        self.database
            .map(|database| format!("{database}.{}", self.name))
            .into_iter()
            .chain([self.name.to_owned()])
    }

    /// False if the `pattern` is for other databases only.
    pub fn may_be_in_database_of(self, pattern: &str) -> bool {
        let is_here = |part: &str| {
            self.database
                .zip(part.split_once('.'))
                .is_none_or(|(database, (own, _))| matches(unquoted(own), database))
        };
        pattern.split(',').any(is_here)
    }
}

/// A pattern may be several, with commas between them.
pub fn matches(pattern: &str, name: &str) -> bool {
    let matches_part =
        |part: &str| if is_glob(part) { WildMatch::new(part).matches(name) } else { part == name };
    pattern == name || pattern.split(',').map(str::trim).any(matches_part)
}

pub fn is_glob(pattern: &str) -> bool {
    pattern.contains(['*', '?'])
}

/// Takes off the backticks around one name.
pub fn unquoted(name: &str) -> &str {
    let inner = name.trim().strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
    inner.filter(|inner| !inner.contains("`.`")).unwrap_or(name.trim())
}

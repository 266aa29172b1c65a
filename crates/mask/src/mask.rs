//! What a user asks for, and that fitted to a column.

use std::fmt;
use std::str::FromStr;

use datax_mysql_client::TableColumn;
use datax_mysql_client::sql::utf8_literal;
use datax_record::TargetType;
use serde::{Deserialize, Serialize};

use crate::key::Key;
use crate::{digits, names};

/// 64 bits: in ten million values, two are equal once in 370,000 tables.
const HASH_DIGITS: usize = 16;
/// Both domains are reserved, so no mail can reach anyone.
const DOMAINS: [&str; 2] = ["@example.com", "@x.test"];
const MIN_HASH_DIGITS: usize = 2;
const LONGEST_NAME: usize = 15;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Null,
    Constant(String),
    Hash,
    Email,
    Digits,
    Name,
    /// A shift of at most so many days.
    Date(u16),
}

/// A target's records store it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mask {
    Null,
    Constant(String),
    /// Hexadecimal digits, and then the `suffix`.
    Hash {
        digits: usize,
        suffix: String,
        ignores_case: bool,
        is_text: bool,
    },
    Digits,
    Integer,
    Decimal,
    /// A name of at most `length` characters.
    Name {
        length: usize,
        ignores_case: bool,
    },
    Date(u16),
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, constant) =
            text.split_once(':').map_or((text, None), |(name, rest)| (name, Some(rest)));
        Ok(match (name.trim().to_lowercase().as_str(), constant) {
            ("constant", Some(text)) => Self::Constant(text.to_owned()),
            ("null", None) => Self::Null,
            ("hash", None) => Self::Hash,
            ("email", None) => Self::Email,
            ("digits", None) => Self::Digits,
            ("name", None) => Self::Name,
            ("date", days) => {
                let days = days.and_then(|days| days.trim().parse().ok()).filter(|&days| days > 0);
                Self::Date(days.ok_or("give the largest shift as 1 to 65535 days, as in date:30")?)
            }
            _ => {
                return Err(
                    "the masks are null, constant:TEXT, hash, email, digits, name and date:DAYS"
                        .to_owned(),
                );
            }
        })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Constant(text) => write!(f, "constant:{text}"),
            Self::Null => f.write_str("null"),
            Self::Hash => f.write_str("hash"),
            Self::Email => f.write_str("email"),
            Self::Digits => f.write_str("digits"),
            Self::Name => f.write_str("name"),
            Self::Date(days) => write!(f, "date:{days}"),
        }
    }
}

impl Kind {
    pub fn needs_key(&self) -> bool {
        !matches!(self, Self::Null | Self::Constant(_))
    }

    /// Fails with the reason why the `column` cannot take it.
    pub fn fit(&self, column: &TableColumn) -> Result<Mask, String> {
        let name = column.type_name();
        let (is_text, is_bytes) = (
            name.ends_with("char") || name.ends_with("text"),
            name.ends_with("binary") || name.ends_with("blob"),
        );
        let room = match column.kind {
            TargetType::Text { size: Some(size), .. } | TargetType::Bytes { size: Some(size) } => {
                size as usize
            }
            _ => usize::MAX,
        };
        let ignores_case =
            is_text && column.collation.as_ref().is_some_and(|name| name.ends_with("_ci"));
        let hash = |digits, suffix: &str| Mask::Hash {
            digits,
            suffix: suffix.to_owned(),
            ignores_case,
            is_text,
        };
        let unfit = |remedy: &str| {
            Err(format!("is {}, which the mask {self} does not fit; {remedy}", column.declared))
        };
        Ok(match (self, &column.kind) {
            (Self::Null, _) if !column.nullable => {
                return Err(
                    "is NOT NULL, so it cannot take the mask null; use constant:TEXT".to_owned()
                );
            }
            (Self::Null, _) => Mask::Null,
            (Self::Constant(text), _) if text.chars().count() > room => {
                return unfit("give a shorter text");
            }
            (Self::Constant(text), _) => Mask::Constant(text.clone()),
            // The server would pad a shorter value.
            (Self::Hash, _) if name == "binary" => hash(room, ""),
            (Self::Hash, _) if is_text || is_bytes => hash(room.min(HASH_DIGITS), ""),
            (Self::Email, _) if is_text || is_bytes && name != "binary" => {
                let domain = DOMAINS[usize::from(room < HASH_DIGITS + DOMAINS[0].len())];
                match room.saturating_sub(domain.len()) {
                    ..MIN_HASH_DIGITS => return unfit("use hash"),
                    digits => hash(digits.min(HASH_DIGITS), domain),
                }
            }
            (Self::Digits, _) if is_text => Mask::Digits,
            (Self::Name, _) if is_text => {
                Mask::Name { length: room.min(LONGEST_NAME), ignores_case }
            }
            (
                Self::Date(days),
                TargetType::Date | TargetType::DateTime { .. } | TargetType::Timestamp { .. },
            ) => Mask::Date(*days),
            (Self::Hash | Self::Digits, TargetType::Integer { .. }) => Mask::Integer,
            (Self::Hash | Self::Digits, TargetType::Decimal { .. }) => Mask::Decimal,
            _ => return unfit("use null or constant:TEXT, or a pattern that leaves it out"),
        })
    }
}

impl Mask {
    /// What to select from the source in place of the quoted `column`.
    pub fn input(&self, column: &str) -> String {
        match self {
            Self::Null => format!("IF(FALSE, {column}, NULL)"),
            Self::Constant(text) => format!("IF({column} <=> NULL, NULL, {})", utf8_literal(text)),
            Self::Hash { is_text: true, .. } | Self::Digits | Self::Name { .. } => {
                format!("CONVERT({column} USING utf8mb4)")
            }
            // ZEROFILL would print leading zeros.
            Self::Decimal => format!("({column} + 0)"),
            Self::Hash { .. } | Self::Integer | Self::Date(_) => column.to_owned(),
        }
    }

    /// Whether the masked values are UTF-8 text, whatever the column's charset.
    pub fn gives_utf8(&self) -> bool {
        matches!(
            self,
            Self::Constant(_) | Self::Hash { is_text: true, .. } | Self::Digits | Self::Name { .. }
        )
    }

    /// Whether different values stay different, but for a chance too small to plan for.
    pub fn keeps_distinct(&self) -> bool {
        match self {
            // A day that the calendar lacks gets the result of a real one.
            Self::Constant(_) | Self::Name { .. } | Self::Date(_) => false,
            Self::Hash { digits, .. } => *digits >= HASH_DIGITS,
            // A unique key allows any number of NULLs.
            Self::Null | Self::Digits | Self::Integer | Self::Decimal => true,
        }
    }

    pub(crate) fn rewrite(&self, key: &Key, input: &[u8], output: &mut Vec<u8>) {
        output.clear();
        // Values that the column takes for equal must still join.
        let hash_of = |ignores_case: bool| match ignores_case {
            true => key.hash(String::from_utf8_lossy(input).to_lowercase().as_bytes()),
            false => key.hash(input),
        };
        match self {
            Self::Hash { digits, suffix, ignores_case, .. } => {
                let mut hash = hash_of(*ignores_case);
                while output.len() < *digits {
                    output.extend(format!("{hash:032x}").bytes());
                    hash = key.hash(&hash.to_le_bytes());
                }
                output.truncate(*digits);
                output.extend(suffix.bytes());
            }
            Self::Name { length, ignores_case } => {
                let words = String::from_utf8_lossy(input).split_whitespace().count();
                names::write(hash_of(*ignores_case), words, output);
                output.truncate(*length);
                output.truncate(output.trim_ascii_end().len());
            }
            _ => {
                output.extend(input);
                digits::within_text(key, output);
            }
        }
    }
}

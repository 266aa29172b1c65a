//! A job's JSON as a tree.

use compact_str::CompactString;
use serde::{Serialize, Serializer};

/// A JSON value. DataX reads every scalar through its text, so `"2"` and `2` are the same.
#[derive(Clone, PartialEq, Eq)]
#[cfg_attr(test, derive(Debug))]
pub enum Json {
    Null,
    Scalar(CompactString),
    List(Box<[Json]>),
    Object(Box<[(CompactString, Json)]>),
}

impl Json {
    /// The value at the key `name`; `Null` if this is no object, or lacks the key.
    pub fn member(&self, name: &str) -> &Self {
        self.members().iter().find(|(key, _)| key == name).map_or(&Self::Null, |(_, value)| value)
    }

    /// The items of a list. A lone value counts as a list of one.
    pub(crate) fn items(&self) -> &[Self] {
        match self {
            Self::Null => &[],
            Self::List(items) => items,
            lone => std::slice::from_ref(lone),
        }
    }

    pub(crate) fn members(&self) -> &[(CompactString, Self)] {
        match self {
            Self::Object(members) => members,
            _ => &[],
        }
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Scalar(text) => serializer.serialize_str(text),
            Self::List(items) => serializer.collect_seq(items),
            Self::Object(members) => {
                serializer.collect_map(members.iter().map(|(key, value)| (key.as_str(), value)))
            }
        }
    }
}

//! A table that another has rows from.

use datax_mysql_client::sql::TableName;
use serde::{Deserialize, Serialize};

use crate::place::Place;

/// A table from which a table has got rows. The default stands for rows of unknown origin.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// Unique among the origins of a table. It is also the `source` of its watermark.
    #[serde(skip)]
    pub name: String,
    pub place: Place,
    pub table: String,
    /// The conditions of `--where`, and the flags of a subset.
    pub conditions: Vec<String>,
    /// Whether the rows were masked, by this copy, or by one further up a chain.
    pub is_masked: bool,
}

/// The origins of a table if a copy keeps its rows.
#[derive(Clone)]
pub struct TableOrigins {
    /// The origin that this copy gives.
    pub own: Origin,
    pub others: Vec<Origin>,
    /// Whether the table has got just these rows from just this server before.
    pub is_repeated: bool,
}

impl Origin {
    pub fn source(&self) -> TableName {
        TableName::new(&self.place.database, &self.table)
    }

    pub fn is(&self, other: &Self) -> bool {
        self.table == other.table && self.place.is(&other.place)
    }

    pub fn may_be(&self, other: &Self) -> bool {
        self.table == other.table && self.place.may_be(&other.place)
    }

    /// Gives it a name that none of the `others` has. A shard's is proposed already.
    pub fn named_among(self, others: &[Self]) -> Self {
        let url = if self.name.is_empty() { &self.place.url } else { &self.name };
        let mut names = std::iter::once(url.clone()).chain((2..).map(|n| format!("{url} #{n}")));
        let name = names.find(|name| others.iter().all(|other| other.name != *name));
        Self { name: name.unwrap_or_default(), ..self }
    }

    /// The origin as messages name it.
    pub fn label(&self) -> String {
        match self.table.is_empty() {
            true => "elsewhere".to_owned(),
            false => format!("{}.{}", self.place.url, self.table),
        }
    }
}

//! What shows that a table's name has come to stand for other rows, which a snapshot does not hide.

use std::collections::HashMap;

#[derive(Default)]
pub struct Generation {
    /// When each table was created, by database and name.
    pub created: HashMap<(String, String), Option<String>>,
    pub has_partitions: bool,
    /// How many such statements the whole server has run.
    pub renames: Option<String>,
    pub alters: Option<String>,
}

impl Generation {
    /// The first table that was created again since the `earlier` generation.
    pub fn replaced_since(&self, earlier: &Self) -> Option<String> {
        let is_replaced = |(name, created): &(_, _)| self.created.get(*name) != Some(*created);
        let ((database, table), _) = earlier.created.iter().find(is_replaced)?;
        Some(format!("{database}.{table}"))
    }

    /// No creation time shows an exchanged partition, or a swap of two tables of one age.
    pub fn may_be_replaced_since(&self, earlier: &Self) -> bool {
        self.renames != earlier.renames || self.has_partitions && self.alters != earlier.alters
    }
}

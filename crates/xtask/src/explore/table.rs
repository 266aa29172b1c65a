//! A table with its rows, as SQL.

use super::column::ColumnType;

#[derive(Clone)]
pub struct Table {
    /// The table's name, quoted like every name here.
    pub name: String,
    pub columns: Vec<Column>,
    /// The first index is the one that identifies a row, if any does.
    pub indexes: Vec<Index>,
    pub engine: &'static str,
    pub partitioning: Option<String>,
    /// Each row has a literal for each column.
    pub rows: Vec<Vec<String>>,
}

#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub kind: ColumnType,
    pub attributes: String,
    pub is_nullable: bool,
    pub is_generated: bool,
    pub is_key: bool,
}

#[derive(Clone)]
pub struct Index {
    pub kind: &'static str,
    /// Each part is a column's name, and its prefix length and direction.
    pub parts: Vec<(String, String)>,
}

pub fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

impl Table {
    pub fn create_statement(&self) -> String {
        let columns = self.columns.iter().map(|column| {
            let null = match column {
                Column { is_generated: true, .. } => "",
                Column { is_nullable: true, .. } => " NULL",
                _ => " NOT NULL",
            };
            format!("{} {}{null}{}", column.name, column.kind.sql, column.attributes)
        });
        let indexes = self.indexes.iter().map(|index| {
            let parts: Vec<_> =
                index.parts.iter().map(|(name, suffix)| format!("{name}{suffix}")).collect();
            format!("{} ({})", index.kind, parts.join(", "))
        });
        format!(
            "CREATE TABLE {} (\n  {}\n) ENGINE={}{}",
            self.name,
            columns.chain(indexes).collect::<Vec<_>>().join(",\n  "),
            self.engine,
            self.partitioning.as_deref().unwrap_or_default()
        )
    }

    /// IGNORE leaves out the rows whose keys the collation takes for equal.
    pub fn insert_statement(&self, rows: &[Vec<String>]) -> String {
        let names: Vec<_> = self.columns.iter().map(|column| column.name.as_str()).collect();
        let rows: Vec<_> = rows.iter().map(|row| format!("({})", row.join(", "))).collect();
        format!(
            "INSERT IGNORE INTO {} ({}) VALUES {}",
            self.name,
            names.join(", "),
            rows.join(", ")
        )
    }

    /// What the table held at an earlier copy: fewer rows, whose other values, unique ones too,
    /// have since moved between rows. The reverse order keeps another spelling of an equal key.
    pub fn earlier_rows(&self) -> Vec<Vec<String>> {
        let kept = &self.rows[..self.rows.len() - self.rows.len() / 5];
        let mut rows = kept.to_vec();
        for (pair, earlier) in kept.chunks_exact(2).zip(rows.chunks_exact_mut(2)).step_by(3) {
            for (at, _) in self.columns.iter().enumerate().filter(|(_, column)| !column.is_key) {
                (earlier[0][at], earlier[1][at]) = (pair[1][at].clone(), pair[0][at].clone());
            }
        }
        rows.reverse();
        rows
    }

    pub fn remove_column(&mut self, at: usize) {
        let name = self.columns.remove(at).name;
        self.rows.iter_mut().for_each(|row| drop(row.remove(at)));
        self.indexes.iter_mut().for_each(|index| index.parts.retain(|part| part.0 != name));
        self.indexes.retain(|index| !index.parts.is_empty());
    }
}

//! One target table, and the source rows that it should hold.

use super::row::ComparedValue;
use datax_mask::TableMasks;
use datax_mysql::reader::QueryRunner;
use datax_mysql_client::TableColumn;
use datax_mysql_client::charsets;
use datax_mysql_client::sql::TableName;
use datax_record::TargetType;

use super::selected::Selected;

pub struct TablePair {
    /// The pair as messages name it.
    pub name: String,
    /// The table as a statement names it; `resolved` is its server's name for it.
    pub table: String,
    pub resolved: TableName,
    /// The rows of all together.
    pub sources: Vec<Side>,
    pub target: Side,
    pub columns: Vec<ComparedColumn>,
    /// The places in `columns` of a key that identifies rows; empty if none is compared.
    pub key: Vec<usize>,
    /// The places of the columns that the target's other unique keys are made of.
    pub unique: Vec<usize>,
    /// The target's columns that are not compared. For a repair, the stored ones follow the others
    /// in each of its rows.
    pub own_columns: Vec<ComparedColumn>,
    /// The source's columns that the target lacks.
    pub lacking: Vec<TableColumn>,
    /// Whether a target row that no source has is a difference.
    pub counts_extra: bool,
    pub masks: TableMasks,
    /// Whether each source is a table with an index on the key's first column.
    pub has_indexed_sources: bool,
    /// Whether a source may give another result each time, and whether it may give a row other values.
    pub is_volatile: bool,
    pub changes_values: bool,
    /// Whether the table is thought too small to be worth reading in ranges.
    pub is_small: bool,
}

#[derive(Clone)]
pub struct Side {
    pub runner: QueryRunner,
    /// A table, or a derived table.
    pub from: String,
    pub filter: Option<String>,
    /// What is selected for each compared column.
    pub selected: Vec<Selected>,
}

#[derive(Clone)]
pub struct ComparedColumn {
    /// The target's column.
    pub column: TableColumn,
    /// The charset of the column's cells, if they are text.
    pub charset: Option<String>,
    /// Why a source value's detail cannot arrive, if it cannot.
    pub lost_detail: Option<&'static str>,
    /// Only the target generates this column, so no copy can make it equal.
    pub is_targets_own: bool,
    /// Some source has another type, which may not convert exactly.
    pub is_converted: bool,
    /// Every side has the same SET, whose text may not show its member `''`.
    pub compares_bits: bool,
}

impl ComparedColumn {
    pub fn charset(&self) -> &str {
        self.charset.as_deref().unwrap_or("binary")
    }

    /// False only if a write is sure to be refused, or to alter the value.
    pub fn can_hold(&self, cell: ComparedValue<'_>) -> bool {
        match (cell, &self.column.kind) {
            _ if self.column.generated => true,
            (ComparedValue::Unfit(_), _) => false,
            (ComparedValue::Null, _) => self.column.nullable || self.column.auto_increment,
            (ComparedValue::Integer(number), &TargetType::Integer { bits, unsigned }) => {
                let min = if unsigned { 0 } else { -(1 << (bits - 1)) };
                (min..min + (1 << bits)).contains(&i128::from(number))
            }
            (ComparedValue::Bytes(bytes), &TargetType::Bytes { size: Some(size) }) => {
                bytes.len() <= size as usize
            }
            (ComparedValue::Bytes(bytes), &TargetType::Text { size: Some(size), .. })
                if bytes.len() > size as usize =>
            {
                let text = self
                    .charset
                    .as_deref()
                    .and_then(|name| charsets::by_name(name).decode(bytes).ok());
                text.is_none_or(|text| text.chars().count() <= size as usize)
            }
            _ => true,
        }
    }
}

impl TablePair {
    /// The places of the columns by which a row finds its counterpart.
    pub fn identifying_columns(&self) -> Vec<usize> {
        match &self.key[..] {
            [] => (0..self.columns.len()).filter(|&at| !self.columns[at].is_targets_own).collect(),
            key => key.to_vec(),
        }
    }

    pub fn sides(&self) -> impl Iterator<Item = &Side> {
        self.sources.iter().chain([&self.target])
    }

    pub fn stored_own_columns(&self) -> impl Iterator<Item = &ComparedColumn> {
        self.own_columns.iter().filter(|own| !own.column.generated)
    }
}

impl Side {
    pub fn select(&self, what: &str, condition: Option<&str>) -> String {
        let conditions: Vec<_> = self.filter.as_deref().into_iter().chain(condition).collect();
        let keyword = if conditions.is_empty() { "" } else { " WHERE " };
        format!("SELECT {what} FROM {}{keyword}{}", self.from, conditions.join(" AND "))
    }
}

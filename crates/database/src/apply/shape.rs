//! A table as rows are written to it, and the conditions that find them.

use datax_mysql_client::sql::{Form, equals, has_comparable_literal, identifier, literal};
use datax_mysql_client::{EnumError, TableColumn};
use datax_record::{RowImage, Value};

pub struct TableShape {
    /// The table's quoted name.
    pub name: String,
    /// One column for each value of a row. The values of generated columns are never written.
    pub columns: Vec<ColumnShape>,
    /// The places of the columns that identify a row; empty if none do.
    pub key: Vec<usize>,
}

pub struct ColumnShape {
    /// The column's quoted name.
    pub name: String,
    pub definition: TableColumn,
    /// The charset of the rows' text, which may not be the column's own.
    pub charset: String,
    /// For an ENUM, how to write its error value, which a row gives as the number 0.
    pub(super) enum_error: Option<EnumError>,
}

impl TableShape {
    /// The values of the row's key.
    pub fn key_of(&self, row: &RowImage) -> RowImage {
        row.select(&self.key)
    }

    /// The condition that a row has one of these results of [`Self::key_of`].
    pub fn has_any_key(&self, keys: &[&RowImage]) -> String {
        if let [only] = self.key[..]
            && keys.len() > 1
            && keys.iter().all(|key| self.columns[only].can_list(key.value(0)))
        {
            let column = &self.columns[only];
            let literals = Vec::from_iter(keys.iter().map(|key| column.literal(key.value(0))));
            return format!("{} IN ({})", column.name, literals.join(","));
        }
        let has_key = |key: &&RowImage| {
            let parts = self.key.iter().zip(key.values());
            Vec::from_iter(parts.map(|(&at, value)| self.columns[at].equals(value))).join(" AND ")
        };
        Vec::from_iter(keys.iter().map(has_key)).join(" OR ")
    }

    /// The condition for the row: by its key, or else by the bytes of all its stored columns.
    pub fn is_row(&self, row: &RowImage) -> String {
        if !self.key.is_empty() {
            return self.has_any_key(&[&self.key_of(row)]);
        }
        let stored = self.columns.iter().zip(row.values()).filter(|(column, _)| column.is_stored());
        let parts = Vec::from_iter(stored.map(|(column, value)| column.is_exactly(value)));
        if parts.is_empty() { "TRUE".to_owned() } else { parts.join(" AND ") }
    }
}

impl ColumnShape {
    pub fn new(definition: &TableColumn, charset: &str) -> Self {
        Self {
            name: identifier(&definition.name),
            definition: definition.clone(),
            charset: charset.to_owned(),
            enum_error: definition.enum_error(),
        }
    }

    pub fn is_stored(&self) -> bool {
        !self.definition.generated
    }

    pub fn literal(&self, value: Value<'_>) -> String {
        literal(value, self.form())
    }

    /// The condition that the column has just this value, whatever its collation.
    pub fn is_exactly(&self, value: Value<'_>) -> String {
        let (name, literal) = (&self.name, self.literal(value));
        let has_same_bytes = format!("CAST(CONCAT({name}) AS BINARY) = CAST({literal} AS BINARY)");
        match (value, self.definition.type_name()) {
            (Value::Unsigned(_), "enum" | "set" | "bit") => {
                format!("CAST({name} AS UNSIGNED) = {literal}")
            }
            (Value::Float(0.0) | Value::Double(0.0), _) => {
                format!("{name} = 0 AND ATAN2({name}, -1) = ATAN2({literal}, -1)")
            }
            (Value::Float(_) | Value::Double(_), _) => format!("{name} + 0e0 = {literal}"),
            (Value::Bytes(_), "json") => has_same_bytes,
            (Value::Bytes(_), _) if self.definition.collation.is_some() => {
                format!("{} AND {has_same_bytes}", self.equals(value))
            }
            _ => self.equals(value),
        }
    }

    pub(super) fn form(&self) -> Form<'_> {
        Form::of_target(&self.definition.kind, &self.charset)
    }

    fn equals(&self, value: Value<'_>) -> String {
        match self.is_last_of_64_members(value) {
            true => self.is_exactly(value),
            false => equals(&self.name, value, self.form()),
        }
    }

    /// Whether `IN (...)` finds the value. It misses a TIME that has another scale than its column.
    pub(super) fn can_list(&self, value: Value<'_>) -> bool {
        has_comparable_literal(value)
            && !matches!(value, Value::Time(_))
            && !self.is_last_of_64_members(value)
    }

    /// A server compares a SET that has its 64th member as a negative number.
    fn is_last_of_64_members(&self, value: Value<'_>) -> bool {
        matches!(value, Value::Unsigned(bits) if bits >> 63 == 1)
            && self.definition.type_name() == "set"
    }
}

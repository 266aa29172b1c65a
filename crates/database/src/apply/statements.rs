//! The statements that delete, update and insert rows.

use datax_mysql_client::json::repeated_key;
use datax_mysql_client::sql::{Form, excerpt, push_literal, text_literal};
use datax_record::{RowImage, Value};

use super::outbox::{Applied, Applier, ApplyError, PACKET_BYTES};
use super::shape::{ColumnShape, TableShape};

const KEYS_PER_DELETE: usize = 500;
/// A literal is twice the size of its value, so a larger row's long values go through variables.
const LARGEST_INLINE_ROW: usize = 192 << 10;
const LONGEST_INLINE_VALUE: usize = 32 << 10;

/// A row, and how many copies of it.
pub type Copies<'a> = (&'a RowImage, u64);

/// The values of one row, as they stand in a statement.
#[derive(Default)]
struct RowText {
    sql: String,
    /// Whether the statement must run before the next row sets the same variables.
    uses_variables: bool,
}

impl Applier<'_> {
    /// `keys` are results of [`TableShape::key_of`].
    pub async fn delete_keys(&mut self, table: &TableShape, keys: &[&RowImage]) -> Applied {
        for keys in keys.chunks(KEYS_PER_DELETE) {
            let statement = format!("DELETE FROM {} WHERE {}", table.name, table.has_any_key(keys));
            self.add(&statement, keys.len() as u64).await?;
        }
        Ok(())
    }

    /// Deletes that many of the rows which meet the `condition`.
    pub async fn delete_where(
        &mut self,
        table: &TableShape,
        condition: &str,
        rows: u64,
    ) -> Applied {
        self.add(&format!("DELETE FROM {} WHERE {condition} LIMIT {rows}", table.name), rows).await
    }

    /// Gives the row `before` the values of `after`, in the stored columns whose place `is_assigned`.
    pub async fn update(
        &mut self,
        table: &TableShape,
        before: &RowImage,
        after: &RowImage,
        is_assigned: impl Fn(usize) -> bool,
    ) -> Applied {
        let mut text = RowText::default();
        for (at, (column, value)) in table.columns.iter().zip(after.values()).enumerate() {
            if column.is_stored() && is_assigned(at) {
                text.sql.extend([if text.sql.is_empty() { "" } else { ", " }, &column.name, " = "]);
                self.push_value(&mut text, (at, column), value, after).await?;
            }
        }
        if text.sql.is_empty() {
            return Ok(());
        }
        let limit = if table.key.is_empty() { " LIMIT 1" } else { "" };
        let statement =
            format!("UPDATE {} SET {} WHERE {}{limit}", table.name, text.sql, table.is_row(before));
        self.add_write(&statement, 1).await
    }

    pub async fn insert(&mut self, table: &TableShape, rows: &[Copies<'_>]) -> Applied {
        self.insert_with(table, rows, "", 1).await
    }

    /// Updates many rows in one statement. Each must differ from the row that has its key, and keep
    /// all its unique values and its JSON. A document is not assigned, as its text has lost the types of
    /// its dates and bytes.
    pub async fn upsert(&mut self, table: &TableShape, rows: &[&RowImage]) -> Applied {
        let assigned = table.columns.iter().enumerate();
        let assigned = assigned.filter(|(at, column)| {
            column.is_stored()
                && !table.key.contains(at)
                && column.definition.json_parser().is_none()
        });
        let assignments = assigned.map(|(_, column)| column.definition.upsert_assignment());
        let ending = format!(" ON DUPLICATE KEY UPDATE {}", Vec::from_iter(assignments).join(","));
        // The server counts an updated row twice.
        self.insert_with(table, &Vec::from_iter(rows.iter().map(|&row| (row, 1))), &ending, 2).await
    }

    async fn insert_with(
        &mut self,
        table: &TableShape,
        rows: &[Copies<'_>],
        ending: &str,
        affected_per_row: u64,
    ) -> Applied {
        let stored = table.columns.iter().filter(|column| column.is_stored());
        let names = Vec::from_iter(stored.map(|column| column.name.as_str()));
        let heading = format!("INSERT INTO {} ({}) VALUES ", table.name, names.join(", "));
        let (mut statement, mut count, mut text) = (String::new(), 0, RowText::default());
        for (index, &(row, copies)) in rows.iter().enumerate() {
            text.sql.clear();
            text.uses_variables = false;
            for (at, (column, value)) in table.columns.iter().zip(row.values()).enumerate() {
                if column.is_stored() {
                    text.sql.push_str(if text.sql.is_empty() { "" } else { "," });
                    if !self.push_simple_value(&mut text.sql, column, value) {
                        self.push_value(&mut text, (at, column), value, row).await?;
                    }
                }
            }
            let enum_error = self.enum_error;
            for copy in 1..=copies {
                statement.extend([if count == 0 { &heading } else { ",\n" }, "(", &text.sql, ")"]);
                count += 1;
                self.enum_error = self.enum_error.or(enum_error);
                let is_last = copy == copies && index + 1 == rows.len();
                if is_last || text.uses_variables || statement.len() > PACKET_BYTES {
                    statement.push_str(ending);
                    self.add_write(&statement, std::mem::take(&mut count) * affected_per_row)
                        .await?;
                    statement.clear();
                }
            }
        }
        Ok(())
    }

    /// Says whether the value needed nothing but a literal, as nearly all do.
    fn push_simple_value(&self, sql: &mut String, column: &ColumnShape, value: Value<'_>) -> bool {
        match value {
            Value::Unsigned(0) if column.enum_error.is_some() => return false,
            Value::Null if column.definition.auto_increment => return false,
            Value::Bytes(bytes)
                if bytes.len() > LONGEST_INLINE_VALUE
                    || column.definition.json_parser().is_some() =>
            {
                return false;
            }
            _ => self.push_literal(sql, column, value),
        }
        true
    }

    /// `value` is the one at that place in the `row`.
    async fn push_value(
        &mut self,
        text: &mut RowText,
        (at, column): (usize, &ColumnShape),
        value: Value<'_>,
        row: &RowImage,
    ) -> Applied {
        let unwritable =
            |cause: &str| ApplyError::Unwritable(format!("{}: {cause}", column.definition.name));
        let mut variables = Vec::new();
        let mut through_variable = |bytes: &[u8], charset: &str| {
            let variable = format!("@datax_rs_{at}_{}", variables.len());
            let sql = format!("CONVERT({variable} USING {charset})");
            variables.push((variable, bytes.to_vec()));
            sql
        };
        let mut sql = None;
        if let (Value::Bytes(document), Some(parser)) = (value, column.definition.json_parser()) {
            if let Some(key) = repeated_key(document) {
                return Err(unwritable(&format!(
                    "an object has the key {} twice, and JSON would keep only one of its values; mend the document, or make the column text",
                    excerpt(&key)
                )));
            }
            let long_text = |text: &str| through_variable(text.as_bytes(), "utf8mb4");
            sql = parser.expression(document, long_text).map_err(unwritable)?;
        }
        match (sql, value, column.enum_error) {
            (Some(sql), ..) => text.sql.push_str(&sql),
            (_, Value::Unsigned(0), Some(error)) => {
                self.enum_error = Some(error);
                text.sql.push_str(&error.sql());
            }
            (_, Value::Null, _) if column.definition.auto_increment => {
                return Err(ApplyError::Unwritable(format!(
                    "the job leaves {} to AUTO_INCREMENT, so its rows cannot be found again; leave that column out on both sides",
                    column.definition.name
                )));
            }
            (_, Value::Bytes(bytes), _)
                if bytes.len() > LONGEST_INLINE_VALUE && row.size() > LARGEST_INLINE_ROW =>
            {
                text.sql.push_str(&through_variable(bytes, &column.charset));
            }
            _ => self.push_literal(&mut text.sql, column, value),
        }
        for (variable, bytes) in variables {
            text.uses_variables = true;
            self.set(&variable, &bytes, column).await?;
        }
        Ok(())
    }

    /// Text that no mode can misread goes in quotes, as hexadecimal is twice as long. A script has
    /// none, as its client may read another charset.
    pub(super) fn push_literal(&self, sql: &mut String, column: &ColumnShape, value: Value<'_>) {
        let is_plain = |&byte: &u8| byte >= b' ' && byte != b'\'' && byte != b'\\';
        if let (Value::Bytes(bytes), Form::Text(charset)) = (value, column.form())
            && (charset == "utf8mb4" || ["latin1", "ascii"].contains(&charset) && bytes.is_ascii())
            && !self.is_script()
            && bytes.iter().all(is_plain)
            && let Ok(text) = str::from_utf8(bytes)
        {
            sql.extend(["'", text, "'"]);
        } else {
            push_literal(sql, value, column.form());
        }
    }

    async fn set(&mut self, variable: &str, bytes: &[u8], column: &ColumnShape) -> Applied {
        if bytes.len() > self.max_packet {
            return Err(ApplyError::Unwritable(format!(
                "a value of {} has {} bytes; raise the target's max_allowed_packet above that",
                column.definition.name,
                bytes.len()
            )));
        }
        for (index, piece) in bytes.chunks(PACKET_BYTES).enumerate() {
            let before = if index == 0 { "_binary ''" } else { variable };
            let piece = text_literal("binary", piece);
            self.add(&format!("SET {variable} = CONCAT({before}, {piece})"), 0).await?;
        }
        Ok(())
    }
}

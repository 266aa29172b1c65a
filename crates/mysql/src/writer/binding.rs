//! One source column bound to its target column. Both write paths send the same converted values,
//! so they store the same.

use datax_mysql_client::{TableColumn, charsets};
use datax_record::{
    Cell, Column, Conversion, ConversionTarget, Formats, TargetType, Value, ZeroDates,
};

use super::spelling::Spelling;

pub struct Binding {
    /// The cell's position in a record.
    pub index: usize,
    pub source: Column,
    pub target: TableColumn,
    /// The charset of the bytes sent, where the target takes text.
    pub charset: Option<String>,
    pub conversion: Conversion,
    pub spelling: Option<Spelling>,
}

impl Binding {
    pub fn new(
        index: usize,
        source: &Column,
        target: &TableColumn,
        empty_as_null: bool,
        refuses_zero_dates: bool,
    ) -> Self {
        let zero_dates = match (refuses_zero_dates, target.nullable) {
            (false, _) => ZeroDates::Kept,
            (true, true) => ZeroDates::Null,
            (true, false) => ZeroDates::Refused(
                "the target's sql_mode refuses a zero date, and the column is NOT NULL",
            ),
        };
        let TableColumn { name, declared, kind, .. } = target.clone();
        let conversion = Conversion::new(
            source,
            ConversionTarget { name, declared, kind, empty_as_null, zero_dates },
        );
        let charset = matches!(target.kind, TargetType::Text { .. } | TargetType::Parsed)
            .then(|| charsets::name_of(conversion.text_charset()).to_owned());
        let spelling = Spelling::of(source, target);
        Self {
            index,
            source: source.clone(),
            target: target.clone(),
            charset,
            conversion,
            spelling,
        }
    }

    /// Whether the bytes sent are in the column's own charset.
    pub fn sends_targets_charset(&self) -> bool {
        matches!((&self.target.kind, &self.charset), (TargetType::Text { charset, .. }, Some(sent)) if charset == sent)
    }

    /// A parameter is utf8mb4, and MariaDB checks that, so INSERT sends other text in hexadecimal.
    pub fn sends_hex(&self) -> bool {
        self.charset.as_ref().is_some_and(|sent| sent != "utf8mb4")
    }

    /// An error is the reason that the row is dirty.
    #[inline(always)]
    pub fn cell<'a>(&self, value: Value<'a>, formats: &Formats) -> Result<Cell<'a>, String> {
        self.conversion.cell(value, formats)
    }
}

//! Turns a source value into what its target column takes. Both write paths send the result, so
//! they store the same.

use std::borrow::Cow;

use datax_engine::data::{Charset, Column, ColumnType, DateTime, Formats, Time, Value};

use super::column::{Kind, TargetColumn};

pub enum Cell<'a> {
    Null,
    Int(i64),
    Unsigned(u64),
    Double(f64),
    /// Text in the binding's charset, a number's text, or raw bytes.
    Bytes(Cow<'a, [u8]>),
    Bits(u64),
    Year(i64),
    Date(DateTime),
    DateTime(DateTime),
    Time(Time),
}

/// One source column bound to its target column.
pub struct Binding {
    /// The cell's position in a record.
    pub index: usize,
    pub source: Column,
    pub target: TargetColumn,
    /// The charset of the bytes sent, where the target takes text.
    pub charset: Option<String>,
    route: Route,
    empty_as_null: bool,
    refuses_zero_dates: bool,
}

/// Worked out once, so that a value that is only moved costs one branch.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Unchanged,
    Date,
    DateTime,
    Converted,
}

impl Binding {
    pub fn new(
        index: usize,
        source: &Column,
        target: &TargetColumn,
        empty_as_null: bool,
        refuses_zero_dates: bool,
    ) -> Self {
        use ColumnType as From;
        let route = match (&source.kind, &target.kind) {
            (From::Long | From::UnsignedLong, Kind::Integer { .. } | Kind::Decimal { .. })
            | (From::Decimal, Kind::Decimal { .. })
            | (From::Float, Kind::Float)
            | (From::Double, Kind::Float | Kind::Double)
            | (From::Text(Charset { is_declared: false, .. }), Kind::Text { .. })
            | (From::Bytes, Kind::Bytes { .. })
            | (From::Time, Kind::Time { .. }) => Route::Unchanged,
            // Other text is decoded here, as the server would turn what it cannot map into `?`.
            (From::Text(charset), Kind::Parsed) if *charset == Charset::UTF8 => Route::Unchanged,
            (From::Float, Kind::Double) if source.scale.is_none() => Route::Unchanged,
            (From::Date, Kind::Date) => Route::Date,
            (From::DateTime | From::Timestamp, Kind::DateTime { .. } | Kind::Timestamp { .. }) => {
                Route::DateTime
            }
            _ => Route::Converted,
        };
        let charset =
            matches!(target.kind, Kind::Text { .. } | Kind::Parsed).then(|| match &source.kind {
                From::Text(charset) if route == Route::Unchanged => charset.name.to_string(),
                _ => "utf8mb4".to_owned(),
            });
        Self {
            index,
            source: source.clone(),
            target: target.clone(),
            charset,
            route,
            empty_as_null,
            refuses_zero_dates,
        }
    }

    /// Whether the bytes sent are in the column's own charset.
    pub fn sends_targets_charset(&self) -> bool {
        matches!((&self.target.kind, &self.charset), (Kind::Text { charset, .. }, Some(sent)) if charset == sent)
    }

    /// A parameter is utf8mb4, and MariaDB checks that, so INSERT sends other text in hexadecimal.
    pub fn sends_hex(&self) -> bool {
        self.charset.as_ref().is_some_and(|sent| sent != "utf8mb4")
    }

    pub fn is_converted(&self) -> bool {
        self.route == Route::Converted
    }

    /// Whether [`Self::cell`] can fail, or make a value NULL.
    pub fn needs_screening(&self) -> bool {
        match self.route {
            Route::Unchanged => false,
            Route::Date | Route::DateTime => self.refuses_zero_dates,
            Route::Converted => true,
        }
    }

    /// An error is the reason that the row is dirty.
    #[inline(always)]
    pub fn cell<'a>(&self, value: Value<'a>, formats: &Formats) -> Result<Cell<'a>, String> {
        Ok(match (self.route, value) {
            (_, Value::Null) => Cell::Null,
            (Route::Unchanged, Value::Long(number)) => Cell::Int(number),
            (Route::Unchanged, Value::Unsigned(number)) => Cell::Unsigned(number),
            // Widened, as the shortest text of the largest FLOAT is out of its range.
            (Route::Unchanged, Value::Float(number)) => Cell::Double(number.into()),
            (Route::Unchanged, Value::Double(number)) => Cell::Double(number),
            (Route::Unchanged, Value::Bytes(bytes)) => Cell::Bytes(bytes.into()),
            (Route::Unchanged, Value::Time(time)) => Cell::Time(time),
            (Route::Date, Value::DateTime(at)) if at.day != 0 => Cell::Date(at),
            (Route::DateTime, Value::DateTime(at)) if at.day != 0 => Cell::DateTime(at),
            _ => {
                return self
                    .convert(value, formats)
                    .map_err(|cause| format!("column {}: {cause}", self.target.name));
            }
        })
    }

    #[inline(never)]
    fn convert<'a>(&self, value: Value<'a>, formats: &Formats) -> Result<Cell<'a>, String> {
        let text = || formats.text(&self.source, value).map(Option::unwrap_or_default);
        let refusal = || {
            format!(
                "a {} value does not convert to {}",
                self.source.kind.datax_name(),
                self.target.declared
            )
        };
        Ok(match (&self.target.kind, value) {
            (Kind::Text { .. } | Kind::Parsed, _) => Cell::Bytes(Charset::UTF8.encode(text()?)?),
            (Kind::Bytes { .. }, Value::Unsigned(bits))
                if matches!(self.source.kind, ColumnType::Bool | ColumnType::Bits) =>
            {
                let length = self.source.size.unwrap_or(1).div_ceil(8).min(8) as usize;
                Cell::Bytes(bits.to_be_bytes()[8 - length..].to_vec().into())
            }
            (Kind::Bytes { .. }, _) => Cell::Bytes(formats.encoding.encode(text()?)?),
            (Kind::Bit { width }, _) => {
                Cell::Bits(self.bits(*width, value, formats)?.ok_or_else(refusal)?)
            }
            (Kind::Year, Value::DateTime(_) | Value::Time(_)) => return Err(refusal()),
            (Kind::Year, Value::Unsigned(number)) => {
                Cell::Year(number.try_into().map_err(|_| refusal())?)
            }
            (Kind::Year, _) => Cell::Year(whole_part(&text()?).ok_or_else(refusal)?),
            (kind, _) if kind.is_temporal() => {
                self.temporal(value, formats)?.ok_or_else(refusal)?
            }
            (_, Value::Long(number)) => Cell::Int(number),
            (_, Value::Unsigned(number)) => Cell::Unsigned(number),
            // Java drops the fraction for TINYINT; for the other types the server rounds.
            (Kind::Integer { bits: 8, .. }, _) => {
                Cell::Int(whole_part(&text()?).ok_or_else(refusal)?)
            }
            _ => match text()? {
                text if text.is_empty() && self.empty_as_null => Cell::Null,
                text => Cell::Bytes(Charset::UTF8.encode(text)?),
            },
        })
    }

    fn bits(&self, width: u32, value: Value<'_>, formats: &Formats) -> Result<Option<u64>, String> {
        Ok(match value {
            Value::Unsigned(bits) if self.source.kind == ColumnType::Bits || width > 1 => {
                Some(bits)
            }
            Value::Long(number) if width > 1 => number.try_into().ok(),
            Value::Unsigned(number) => Some((number != 0).into()),
            Value::Long(number) => Some((number != 0).into()),
            _ => formats
                .text(&self.source, value)?
                .and_then(|text| text.to_lowercase().parse::<bool>().ok())
                .map(u64::from),
        })
    }

    fn temporal(
        &self,
        value: Value<'_>,
        formats: &Formats,
    ) -> Result<Option<Cell<'static>>, String> {
        let at_millis =
            |millis: Option<i64>| millis.and_then(|millis| formats.at_epoch_millis(millis));
        let value = match (value, &self.source.kind) {
            (_, ColumnType::Text(_)) => {
                formats.parse_temporal(&formats.text(&self.source, value)?.unwrap_or_default())?
            }
            _ => value,
        };
        let at = match value {
            Value::Time(time) if matches!(self.target.kind, Kind::Time { .. }) => {
                return Ok(Some(Cell::Time(time)));
            }
            Value::Time(time) => time.on_epoch_day(),
            Value::DateTime(at) => Some(at),
            Value::Long(millis) => at_millis(Some(millis)),
            Value::Unsigned(millis) if self.source.kind == ColumnType::UnsignedLong => {
                at_millis(millis.try_into().ok())
            }
            _ => None,
        };
        let Some(at) = at else { return Ok(None) };
        Ok(Some(match self.target.kind {
            Kind::Time { .. } => Cell::Time(at.time()),
            _ if at.has_zero_date() && self.refuses_zero_dates && self.target.nullable => {
                Cell::Null
            }
            _ if at.has_zero_date() && self.refuses_zero_dates => {
                return Err(
                    "the target's sql_mode refuses a zero date, and the column is NOT NULL"
                        .to_owned(),
                );
            }
            Kind::Date => Cell::Date(at.date()),
            _ => Cell::DateTime(at),
        }))
    }
}

/// For the small integer types only, which a double holds exactly.
fn whole_part(text: &str) -> Option<i64> {
    let text = text.trim();
    let is_plain =
        |(_, fraction): &(&str, &str)| fraction.bytes().all(|byte| byte.is_ascii_digit());
    // Cut as text first, as a double would round 0.99999999999999999 up.
    let cut = text.split_once('.').filter(is_plain).and_then(|(whole, _)| whole.parse().ok());
    cut.or_else(|| {
        text.parse::<f64>().ok().filter(|number| number.abs() < 1e15).map(|number| number as i64)
    })
}

//! How the log stores the columns of one table.

use datax_mysql_client::sql::TableName;

use crate::cursor::Cursor;

pub struct TableMap {
    pub name: TableName,
    /// `None` if one has a type that is not known here.
    pub columns: Option<Vec<Stored>>,
}

/// A number is a width in bytes, unless it is named.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stored {
    Integer(usize),
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Bit(usize),
    Year,
    Date,
    Time {
        scale: u8,
    },
    DateTime {
        scale: u8,
    },
    Timestamp {
        scale: u8,
    },
    /// The forms from before MySQL 5.6.
    OldTime,
    OldDateTime,
    OldTimestamp,
    /// An ENUM's place or a SET's bits.
    Members(usize),
    /// CHAR or BINARY, without its padding.
    Fixed {
        max_bytes: usize,
    },
    /// A value that follows its length, which takes this many bytes.
    Counted(usize),
    Json(usize),
}

impl TableMap {
    /// The table map, with the id by which row events name it.
    pub fn parse(mut data: Cursor<'_>) -> Option<(u64, Self)> {
        let id = data.little_endian(6)?;
        data.bytes(2)?;
        let mut name =
            || Some((String::from_utf8_lossy(data.counted(1)?).into_owned(), data.byte()?).0);
        let (database, table) = (name()?, name()?);
        let mut list = || data.length().and_then(|count| data.bytes(count));
        let (types, mut details) = (list()?, Cursor(list()?));
        Some((
            id,
            Self {
                name: TableName { database, table },
                columns: types.iter().map(|&code| stored(code, &mut details)).collect(),
            },
        ))
    }
}

fn stored(code: u8, details: &mut Cursor<'_>) -> Option<Stored> {
    Some(match code {
        1 | 2 => Stored::Integer(code.into()),
        9 => Stored::Integer(3),
        3 => Stored::Integer(4),
        8 => Stored::Integer(8),
        4 => details.byte().map(|_| Stored::Float)?,
        5 => details.byte().map(|_| Stored::Double)?,
        246 => Stored::Decimal { precision: details.byte()?, scale: details.byte()? },
        16 => Stored::Bit(usize::from(details.byte()? > 0) + usize::from(details.byte()?)),
        13 => Stored::Year,
        10 | 14 => Stored::Date,
        19 => Stored::Time { scale: details.byte()? },
        18 => Stored::DateTime { scale: details.byte()? },
        17 => Stored::Timestamp { scale: details.byte()? },
        11 => Stored::OldTime,
        12 => Stored::OldDateTime,
        7 => Stored::OldTimestamp,
        15 => Stored::Counted(if details.little_endian(2)? > 255 { 2 } else { 1 }),
        // Vectors, blobs and geometries.
        242 | 252 | 255 => Stored::Counted(details.byte()?.into()),
        245 => Stored::Json(details.byte()?.into()),
        254 => match (details.byte()?, usize::from(details.byte()?)) {
            (247 | 248, width) => Stored::Members(width),
            // Two bits of the type hold, inverted, the top of a long length.
            (real_type, low) => {
                Stored::Fixed { max_bytes: usize::from(!real_type & 0x30) << 4 | low }
            }
        },
        _ => return None,
    })
}

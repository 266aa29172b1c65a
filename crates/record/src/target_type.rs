//! The type of a column that values are written to.

#[derive(Debug, Clone, PartialEq)]
pub enum TargetType {
    Integer {
        bits: u32,
        unsigned: bool,
    },
    Decimal {
        whole_digits: u32,
        scale: u8,
    },
    Float,
    Double,
    Bit {
        width: u32,
    },
    Year,
    Date,
    DateTime {
        scale: u8,
    },
    Timestamp {
        scale: u8,
    },
    Time {
        scale: u8,
    },
    Text {
        /// The target's own name for the charset.
        charset: String,
        size: Option<u32>,
    },
    Bytes {
        size: Option<u32>,
    },
    /// JSON, and any type that the server parses from text that must be labelled as text.
    Parsed,
}

impl TargetType {
    pub fn is_temporal(&self) -> bool {
        matches!(
            self,
            Self::Date | Self::DateTime { .. } | Self::Timestamp { .. } | Self::Time { .. }
        )
    }
}

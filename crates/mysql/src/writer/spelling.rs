//! Values that a parameter cannot carry, so that the statement must spell them out.

use datax_mysql_client::json::JsonParser;
use datax_mysql_client::{EnumError, TableColumn};
use datax_record::{Column, EmptyText, Origin};
use mysql_async::Value;

#[derive(Clone, Copy)]
pub enum Spelling {
    Json(JsonParser),
    /// `is_empty_text` if the source gives the error value as `''`.
    Enum {
        error: EnumError,
        is_empty_text: bool,
    },
}

impl Spelling {
    /// `None` if the column has no such values.
    pub fn of(source: &Column, target: &TableColumn) -> Option<Self> {
        let of_enum = |error: EnumError| Self::Enum {
            error,
            is_empty_text: match source.origin {
                Origin::Enum(EmptyText::ErrorValue) => true,
                Origin::Enum(EmptyText::Unknown) => !error.is_ambiguous,
                _ => false,
            },
        };
        target.json_parser().map(Self::Json).or_else(|| target.enum_error().map(of_enum))
    }

    #[inline]
    pub fn applies_to(self, text: &[u8]) -> bool {
        match self {
            Self::Json(parser) => parser.alters(text),
            Self::Enum { error, is_empty_text } => {
                is_empty_text && text.is_empty() || text == error.marker.as_bytes()
            }
        }
    }

    /// `None` if a parameter will do. The SQL may have `parameters` of its own. An error is the
    /// reason that the row is dirty.
    pub fn sql(
        self,
        text: &[u8],
        parameters: &mut Vec<Value>,
    ) -> Result<Option<String>, &'static str> {
        match self {
            Self::Json(parser) => parser.expression(text, |long| {
                parameters.push(long.into());
                "CONVERT(? USING utf8mb4)".to_owned()
            }),
            Self::Enum { error, .. } => Ok(self.applies_to(text).then(|| error.sql())),
        }
    }
}

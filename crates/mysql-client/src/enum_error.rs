//! Writing an ENUM's error value, which a lenient session stores for an invalid member, in a
//! session that stays strict about every other value.

use crate::sql::Sql;

/// MySQL reads text that is no member as a position, and takes 0 without a warning.
const ZEROS: [&str; 6] = ["-0", "+0", "-00", "+00", "-000", "+000"];
/// MariaDB takes the value only from another ENUM, such as a variable.
const VARIABLE: &str = "datax_rs_enum_error";

/// How to write the error value of one ENUM column.
#[derive(Clone, Copy)]
pub struct EnumError {
    /// Text that stands for the value, as it is no member.
    pub marker: &'static str,
    /// Whether the value's own text, `''`, is also a member's.
    pub is_ambiguous: bool,
    pub(crate) is_mariadb: bool,
}

impl EnumError {
    /// `members` has their literals.
    pub fn among(members: &str) -> Self {
        let members = Sql::parse(members.as_bytes());
        let has = |text: &str| members.0.iter().any(|token| token.text == format!("'{text}'"));
        let marker = ZEROS.into_iter().find(|zero| !has(zero)).unwrap_or("-0000");
        Self { marker, is_ambiguous: has(""), is_mariadb: false }
    }

    /// The value, in a statement that goes through [`Self::enclose`].
    pub fn sql(self) -> String {
        if self.is_mariadb { VARIABLE.to_owned() } else { format!("'{}'", self.marker) }
    }

    /// The block that must run in place of the `statement`, if it cannot stand alone.
    pub fn enclose(self, statement: &str) -> Option<String> {
        self.is_mariadb.then(|| {
            format!(
                "BEGIN NOT ATOMIC DECLARE {VARIABLE} ENUM('a'); DECLARE datax_rs_mode TEXT DEFAULT @@sql_mode; \
                 SET sql_mode = ''; SET {VARIABLE} = 0; SET sql_mode = datax_rs_mode; {statement}; END"
            )
        })
    }
}

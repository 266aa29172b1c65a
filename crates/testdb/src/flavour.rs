//! The server versions that datax-rs is tested against.

use std::fmt;
use std::str::FromStr;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flavour {
    Mysql57,
    Mysql84,
    Mysql9,
    MariaDb,
}

impl Flavour {
    pub(crate) fn version(self) -> &'static str {
        match self {
            Self::Mysql57 => "5.7",
            Self::Mysql84 => "8.4",
            Self::Mysql9 => "9",
            Self::MariaDb => "10.11",
        }
    }

    /// Whether `mysqld --version` printed this flavour.
    pub(crate) fn matches(self, version_line: &str) -> bool {
        match self {
            Self::MariaDb => version_line.contains("MariaDB"),
            _ => version_line.contains(&format!("Ver {}.", self.version())),
        }
    }
}

impl FromStr for Flavour {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "5.7" => Ok(Self::Mysql57),
            "8.4" => Ok(Self::Mysql84),
            "9" => Ok(Self::Mysql9),
            "mariadb" => Ok(Self::MariaDb),
            _ => Err("a server must be 5.7, 8.4, 9, mariadb or mysql://user:password@host:port"
                .to_owned()),
        }
    }
}

impl fmt::Display for Flavour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", if *self == Self::MariaDb { "MariaDB" } else { "MySQL" }, self.version())
    }
}

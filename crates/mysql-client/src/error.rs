//! Errors from either driver, and the one function that says whose fault each is.

use std::fmt;

use datax_engine::Cause;
use datax_job::secrets::mask_after;

pub type DbResult<T> = Result<T, DbError>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// This row cannot be stored: it is dirty.
    Row,
    /// The transaction lost to another one, and may be tried again.
    Contention,
    /// The server cannot be reached, or has dropped the connection.
    Connection,
    /// The server has not run the statement, and may soon, as during a failover.
    Unavailable,
    /// Anything else stops the job.
    Job,
}

#[derive(Debug, Clone)]
pub enum DbError {
    Server {
        code: u16,
        state: String,
        message: String,
    },
    Connection(String),
    Tls(String),
    /// The server offers no TLS, so no handshake was tried.
    TlsNotOffered,
    /// Another process may have the job's ledger by now.
    JobLockLost,
    Other(String),
}

pub const ACCESS_DENIED: u16 = 1045;
pub const NO_SUCH_TABLE: u16 = 1146;
pub const SYNTAX_ERROR: u16 = 1064;
pub const UNKNOWN_DATABASE: u16 = 1049;
pub const TRUST_CREATORS: &str = "set log_bin_trust_function_creators = 1 in the target";

impl DbError {
    /// A server also asks an unknown user for a plugin, of its own choosing.
    pub fn unsupported_plugin(name: &str) -> Self {
        Self::Other(format!(
            "the server asks for the login plugin {name}, which is not supported; check username, \
             or give the account caching_sha2_password or mysql_native_password"
        ))
    }

    pub(crate) fn of_server(code: u16, state: &str, message: &str) -> Self {
        let message = match code {
            1045 | 1698 => mask_user(message),
            _ => message.to_owned(),
        };
        Self::Server { code, state: state.to_owned(), message }
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Server { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn fault(&self) -> Fault {
        match self {
            Self::Server { code, state, .. } => classify(*code, state),
            Self::Connection(_) => Fault::Connection,
            Self::Tls(_) | Self::TlsNotOffered | Self::JobLockLost | Self::Other(_) => Fault::Job,
        }
    }

    pub fn is_duplicate_key(&self) -> bool {
        matches!(self.code(), Some(1062 | 1586))
    }

    pub fn is_denial(&self) -> bool {
        matches!(self.code(), Some(1044 | 1142 | 1143 | 1227))
    }

    /// Keeps the fault off the rows, for a step that sends no row, whatever its error code suggests.
    pub fn never_the_rows(self) -> Self {
        if self.fault() == Fault::Row { Self::Other(self.to_string()) } else { self }
    }

    fn remedy(&self) -> Option<&'static str> {
        Some(match self {
            Self::Server { code: 1045 | 1524 | 1698, .. } => "check username and password",
            _ if self.is_denial() => "grant the privilege, or use another login",
            Self::Server { code: 1047, .. } => {
                "wait until the node has joined its cluster, or name another"
            }
            Self::Server { code: 3100, .. } => {
                "check that the member is ONLINE, and that group_replication_transaction_size_limit allows the transaction"
            }
            Self::Server { code: 9001, .. } => "check that the proxy can reach a server",
            _ if self.fault() == Fault::Unavailable => "make the server writable, or name another",
            Self::Server { code: 1418 | 1419, .. } => TRUST_CREATORS,
            Self::Server { message, .. } if message.contains("pxc_strict_mode") => {
                "set pxc_strict_mode to PERMISSIVE, and let all connections reach one node"
            }
            // The first statement with a version comment sets it.
            Self::Server { code: 1193, message, .. } if message.contains("show_gipk") => {
                "the server is not the MySQL that it claims to be; TiDB and the like can only be a job's source"
            }
            Self::Server { code: 1114, .. } => "make room on the server",
            Self::Server { code: 1046 | UNKNOWN_DATABASE, .. } => "check the database in the URL",
            Self::Server { code: NO_SUCH_TABLE, .. } => "create the table, or correct its name",
            Self::Server { code: 1054, .. } => "correct the column's name",
            Self::Server { code: 1040 | 1203 | 1226, .. } => {
                "use fewer channels, or raise the server's limit"
            }
            Self::Server { code: 3159, .. } => "add requireSSL=true to the URL",
            Self::Connection(_) => "check that the server is up and can be reached",
            Self::JobLockLost => "run the same command again",
            Self::Tls(cause) if cause.contains("UnsupportedCertVersion") => {
                "an X.509 version 1 certificate cannot be checked; issue it as version 3, with a \
                 subjectAltName, or use sslMode=REQUIRED to encrypt without checking"
            }
            Self::Tls(cause) if cause.contains("InvalidContentType") => {
                "the server may offer no TLS from version 1.2 on; upgrade it, or add useSSL=false"
            }
            Self::Tls(_) | Self::TlsNotOffered => {
                "check the TLS parameters of the URL and the server's certificate"
            }
            _ => return None,
        })
    }
}

/// `None` for a question that the server does not know, or that the login may not ask.
pub fn unless_refused<T>(answer: DbResult<T>) -> DbResult<Option<T>> {
    match answer {
        Err(error) if matches!(error.fault(), Fault::Job | Fault::Row) => Ok(None),
        answer => answer.map(Some),
    }
}

/// A mistyped URL can put the password into the user's name, which a refusal quotes. The message
/// may be in any language, but always has `'user'@'host'`.
fn mask_user(message: &str) -> String {
    let quoted = message.rsplit_once("'@'").and_then(|(start, host)| {
        // French has an apostrophe before the quote.
        let opening = start.find(" '").map(|at| at + 1).or_else(|| start.find('\''))?;
        Some((start.split_at(opening + 1), host))
    });
    let Some(((before, user), host)) = quoted else { return message.to_owned() };
    let user = mask_after(user, |c| !c.is_alphanumeric() && !"_.-".contains(c));
    format!("{before}{user}'@'{host}")
}

fn classify(code: u16, state: &str) -> Fault {
    match code {
        // Lock wait timeout, deadlock.
        1205 | 1213 => Fault::Contention,
        // Too many connections, shutdown, network errors, killed, idle for too long.
        1040
        | 1203
        | 1226
        | 1053
        | 1152
        | 1158..=1161
        | 1184
        | 1317
        | 1927
        | 2006
        | 2013
        | 4031 => Fault::Connection,
        // offline_mode.
        3032 => Fault::Connection,
        // Read-only; a Galera node, a replication group or ProxySQL that is not ready.
        1290 | 1792 | 1836 | 1047 | 3100 | 9001 => Fault::Unavailable,
        // An ambiguous column name shares its SQLSTATE with duplicates.
        1052 => Fault::Job,
        // Bad or missing values that lack a telling SQLSTATE.
        1118 | 1265 | 1299 | 1300 | 1364 | 1366 | 1411 | 1525 | 1526 | 1977 | 3643 | 3751
        | 3752 | 3854 | 3988 => Fault::Row,
        // CHECK constraints and options; a trigger's SIGNAL.
        1369 | 3819 | 1644 => Fault::Row,
        // The standard's classes for bad data, for broken constraints, and for SIGNAL.
        _ if state.starts_with("22") || state.starts_with("23") || state == "45000" => Fault::Row,
        _ => Fault::Job,
    }
}

impl fmt::Display for DbError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Server { code, message, .. } => write!(f, "{message} (MySQL error {code})")?,
            Self::Connection(cause) => write!(f, "the connection failed ({cause})")?,
            Self::Tls(cause) => write!(f, "TLS failed ({cause})")?,
            Self::TlsNotOffered => f.write_str("TLS failed (the server does not offer it)")?,
            Self::JobLockLost => {
                f.write_str("the job's lock on the target was lost, so another run may have begun")?
            }
            Self::Other(cause) => f.write_str(cause)?,
        }
        self.remedy().map_or(Ok(()), |remedy| write!(f, "; {remedy}"))
    }
}

impl From<DbError> for datax_engine::Error {
    fn from(error: DbError) -> Self {
        match error.fault() {
            _ if matches!(error, DbError::JobLockLost) => Self::given_up(error),
            Fault::Contention | Fault::Connection | Fault::Unavailable => Self::transient(error),
            _ if error.is_duplicate_key() => Self::fatal(error).caused_by(Cause::DuplicateKey),
            Fault::Row | Fault::Job => Self::fatal(error),
        }
    }
}

/// rustls reports a refused certificate or handshake as an I/O error of this kind.
fn from_io(error: &std::io::Error) -> DbError {
    match error.kind() {
        std::io::ErrorKind::InvalidData => DbError::Tls(error.to_string()),
        _ => DbError::Connection(error.to_string()),
    }
}

impl From<std::io::Error> for DbError {
    fn from(error: std::io::Error) -> Self {
        from_io(&error)
    }
}

impl From<mysql_async::Error> for DbError {
    fn from(error: mysql_async::Error) -> Self {
        use mysql_async::{DriverError, Error, IoError};
        match error {
            Error::Server(error) => Self::of_server(error.code, &error.state, &error.message),
            Error::Io(IoError::Io(error)) => from_io(&error),
            Error::Io(IoError::Tls(error)) => Self::Tls(error.to_string()),
            Error::Driver(DriverError::NoClientSslFlagFromServer) => Self::TlsNotOffered,
            // A server that drops an idle connection sends its reason out of turn.
            Error::Driver(DriverError::ConnectionClosed | DriverError::PacketOutOfOrder) => {
                Self::Connection("closed by the server".into())
            }
            Error::Driver(DriverError::UnknownAuthPlugin { name }) => {
                Self::unsupported_plugin(&name)
            }
            other => Self::Other(other.to_string()),
        }
    }
}

impl From<sqlx::Error> for DbError {
    fn from(error: sqlx::Error) -> Self {
        let from_server = error.as_database_error();
        match (
            from_server
                .and_then(|error| error.try_downcast_ref::<sqlx::mysql::MySqlDatabaseError>()),
            &error,
        ) {
            (Some(error), _) => {
                Self::of_server(error.number(), error.code().unwrap_or_default(), error.message())
            }
            (_, sqlx::Error::Io(error)) => from_io(error),
            (_, sqlx::Error::Tls(error)) if error.to_string() == "server does not support TLS" => {
                Self::TlsNotOffered
            }
            (_, sqlx::Error::Tls(error)) => Self::Tls(error.to_string()),
            (_, sqlx::Error::Protocol(cause)) => {
                match cause.strip_prefix("unknown authentication plugin: ") {
                    Some(rest) => Self::unsupported_plugin(rest.split(' ').next().unwrap_or(rest)),
                    None => Self::Other(error.to_string()),
                }
            }
            _ => Self::Other(error.to_string()),
        }
    }
}

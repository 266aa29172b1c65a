//! From a JDBC URL to a login with either driver.

mod connect;
mod keystore;
mod login_panic;
mod options;
mod parameters;
mod settings;
mod tls;
mod tunnel;
mod url;
mod verifier;

pub use options::{ClientOptions, Options, Shift};
pub use parameters::Parameters;
pub use settings::{Endpoint, KEPT_STATEMENTS};
pub(crate) use tunnel::Stream;
pub use url::JdbcUrl;

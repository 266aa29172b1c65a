//! JDBC parameters. Each is honoured, refused because ignoring it would change the data or the
//! security, or accepted because it only tunes Connector/J.

use std::sync::OnceLock;
use std::time::Duration;

use datax_job::secrets::ends_in_password_name;
use datax_record::parse_zone;
use jiff::tz::TimeZone;

use super::parameters::Parameters;
use super::tls::Tls;
use crate::sql::is_plain_word;

/// The URL flags that are refused when true.
const UNSUPPORTED_FLAGS: [&str; 8] = [
    "padCharsWithSpace",
    "blobsAreStrings",
    "functionsNeverReturnBlobs",
    "useBlobToStoreUTF8OutsideBMP",
    "useGmtMillisForDatetimes",
    "useJDBCCompliantTimezoneShift",
    "useSSPSCompatibleTimezoneShift",
    "forceConnectionTimeZoneToSession",
];
/// Refused with any value.
const UNSUPPORTED_SETTINGS: [&str; 10] = [
    "socksProxyHost",
    "socketFactory",
    "localSocketAddress",
    "propertiesTransform",
    "statementInterceptors",
    "queryInterceptors",
    "authenticationPlugins",
    "serverRSAPublicKeyFile",
    "enabledSSLCipherSuites",
    "characterSetResults",
];

/// The URL parameters that take more than true or false, and whose value is no secret.
const PUBLIC_SETTINGS: [&str; 22] = [
    "user",
    "serverSslCert",
    "connectTimeout",
    "socketTimeout",
    "sessionVariables",
    "connectionCollation",
    "maxRows",
    "serverTimezone",
    "sslMode",
    "trustCertificateKeyStoreUrl",
    "clientCertificateKeyStoreUrl",
    "enabledTLSProtocols",
    "tlsVersions",
    // These parameters matter only to Java DataX, which may be given the same job.
    "characterEncoding",
    "characterSetResults",
    "connectionTimeZone",
    "zeroDateTimeBehavior",
    "trustCertificateKeyStoreType",
    "clientCertificateKeyStoreType",
    "defaultFetchSize",
    "maxReconnects",
    "netTimeoutForStreamingResults",
];

/// Whether a parameter is known to hold no password. Every parameter that has an effect is, but
/// for the passwords themselves.
pub fn is_public(name: &str, value: &str) -> bool {
    let is_among = |text: &str, known: &[&str]| {
        known.iter().any(|word| word.eq_ignore_ascii_case(text.trim()))
    };
    let is_flag = is_among(value, &["true", "false", "yes", "no"])
        && name.trim().chars().all(|c| c.is_ascii_alphanumeric())
        && !ends_in_password_name(name);
    is_flag || is_among(name, &PUBLIC_SETTINGS)
}

/// Whether Connector/J would convert dates between a zone of the server's and the job's.
#[derive(Clone)]
pub enum Shift {
    None,
    ServersZone,
    Named(TimeZone),
}

/// What a URL on the command line can have, and a job file cannot.
#[derive(Default)]
pub struct ClientOptions {
    /// A Unix socket, which takes the place of the host and the port.
    pub socket: Option<String>,
    /// The client certificate's key, if it has a file of its own.
    pub key_file: Option<String>,
    /// What a refused login adds to the server's message.
    pub password_origin: Option<String>,
    pub lacks_password: bool,
}

pub struct Options {
    pub client: ClientOptions,
    pub tls: Tls,
    pub connect_timeout: Duration,
    pub socket_timeout: Duration,
    pub session_variables: Option<String>,
    pub collation: Option<String>,
    pub max_rows: Option<u64>,
    /// Connector/J makes its sessions strict, so that a value too long is refused, not cut.
    pub strict: bool,
    pub allow_load_data: bool,
    pub create_database: bool,
    pub shift: Shift,
    /// Whether to compress, if the URL says or a command has chosen. The driver that reads rows cannot.
    pub compresses: OnceLock<bool>,
}

impl Options {
    pub fn new(
        parameters: Parameters<'_>,
        client: ClientOptions,
        warn: impl Fn(&str),
    ) -> Result<Self, String> {
        refuse_unsupported(parameters)?;
        let milliseconds = |name, default: Duration| -> Result<_, String> {
            Ok(parameters.positive(name)?.map_or(default, Duration::from_millis))
        };
        let collation = parameters.text("connectionCollation");
        if collation.is_some_and(|name| !is_plain_word(name)) {
            return Err("connectionCollation must be a collation's name".to_owned());
        }
        let shifts = parameters.flag("useTimezone")? == Some(true)
            || parameters.flag("useLegacyDatetimeCode")? == Some(false);
        Ok(Self {
            tls: Tls::new(parameters, client.key_file.as_deref(), warn)?,
            client,
            connect_timeout: milliseconds("connectTimeout", Duration::from_secs(15))?,
            socket_timeout: milliseconds("socketTimeout", Duration::from_secs(48 * 3600))?,
            session_variables: parameters.text("sessionVariables").map(commas_for_semicolons),
            compresses: parameters.flag("useCompression")?.map(OnceLock::from).unwrap_or_default(),
            collation: collation.map(str::to_owned),
            max_rows: parameters.positive("maxRows")?,
            strict: parameters.flag("jdbcCompliantTruncation")?.unwrap_or(true),
            allow_load_data: parameters.flag("allowLoadLocalInfile")?.unwrap_or(true),
            create_database: parameters.flag("createDatabaseIfNotExist")?.unwrap_or(false),
            shift: match parameters.text("serverTimezone") {
                _ if !shifts => Shift::None,
                Some(name) => Shift::Named(
                    parse_zone(name).map_err(|cause| format!("serverTimezone: {cause}"))?,
                ),
                None => Shift::ServersZone,
            },
        })
    }
}

fn refuse_unsupported(parameters: Parameters<'_>) -> Result<(), String> {
    let refuse = |name: &str| {
        Err(format!(
            "the parameter {name} is not supported, and ignoring it could change the data or the security; remove it"
        ))
    };
    for name in UNSUPPORTED_FLAGS {
        if parameters.flag(name)? == Some(true) {
            return refuse(name);
        }
    }
    for name in UNSUPPORTED_SETTINGS {
        let is_harmless = |value: &str| {
            name == "characterSetResults" && value.to_ascii_lowercase().starts_with("utf")
        };
        if parameters.text(name).is_some_and(|value| !is_harmless(value)) {
            return refuse(name);
        }
    }
    if parameters.flag("sendFractionalSeconds")? == Some(false) {
        refuse("sendFractionalSeconds")
    } else {
        Ok(())
    }
}

/// Connector/J takes either between the assignments of `sessionVariables`.
fn commas_for_semicolons(assignments: &str) -> String {
    let mut quoted = false;
    let replace = |c| {
        quoted ^= c == '\'';
        if c == ';' && !quoted { ',' } else { c }
    };
    assignments.trim_end_matches([';', ',']).chars().map(replace).collect()
}

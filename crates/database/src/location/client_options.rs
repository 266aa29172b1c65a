//! Completes a URL as the `mysql` client would. What the URL says wins.

use datax_job::Login;
use datax_mysql_client::JdbcUrl;
use datax_mysql_client::endpoint::{ClientOptions, Parameters};

use super::option_files::OptionFiles;

/// The client's options that a URL may have as parameters.
pub const NAMES: [&str; 7] =
    ["defaults-file", "login-path", "socket", "ssl-mode", "ssl-ca", "ssl-cert", "ssl-key"];
/// Without these, a certificate would be trusted that the client refuses.
const UNSUPPORTED: [&str; 3] = ["ssl-capath", "ssl-crl", "ssl-crlpath"];

/// What a URL has before its parameters.
pub struct Written {
    pub user: String,
    pub password: Option<String>,
    pub has_host: bool,
    /// A JDBC URL reads option files only if it names one.
    pub is_jdbc: bool,
}

/// `variable` is our own for this side's password.
pub fn complete(
    url: &mut JdbcUrl,
    written: Written,
    variable: &str,
) -> Result<(Login, ClientOptions), String> {
    let given = url.parameters.clone();
    let given = Parameters(&given);
    let files = match (given.text("defaults-file"), given.text("login-path")) {
        (None, None) if written.is_jdbc => OptionFiles::default(),
        (file, group) => OptionFiles::read(file, group)?,
    };
    let user = [Some(&*written.user), given.text("user"), files.text("user")]
        .into_iter()
        .flatten()
        .map(str::to_owned);
    let system_user = ["USER", "LOGNAME"].into_iter().flat_map(std::env::var);
    let user = user.chain(system_user).find(|name| !name.is_empty()).unwrap_or_default();
    let (password, origin) = find_password(&written, given, &files, variable)?.unzip();
    let client = ClientOptions {
        socket: find_place(url, written.has_host, given, &files)?,
        key_file: add_tls(url, given, &files)?,
        password_origin: Some(origin.clone().map_or_else(
            || format!("as no password is in the URL, {variable}, an option file or MYSQL_PWD"),
            |origin| format!("with the password from {origin}"),
        )),
        lacks_password: origin.is_none(),
    };
    Ok((Login::new(&user, &password.unwrap_or_default()), client))
}

/// The password, and where it is from.
fn find_password(
    written: &Written,
    given: Parameters<'_>,
    files: &OptionFiles,
    variable: &str,
) -> Result<Option<(String, String)>, String> {
    if let Some(password) = given.text("password").or(written.password.as_deref()) {
        return Ok(Some((password.to_owned(), "the URL".to_owned())));
    } else if let Some(password) = Login::password_from_environment(variable)? {
        let ending = if std::env::var(variable).is_ok() { "" } else { "_FILE" };
        return Ok(Some((password, format!("{variable}{ending}"))));
    }
    Ok(match files.get("password") {
        Some(found) => {
            found.value.clone().map(|password| (password, found.file.display().to_string()))
        }
        None if written.is_jdbc => None,
        None => std::env::var("MYSQL_PWD").ok().map(|password| (password, "MYSQL_PWD".to_owned())),
    })
}

/// Gives the `url` its host and port, and returns the socket that takes their place.
fn find_place(
    url: &mut JdbcUrl,
    has_host: bool,
    given: Parameters<'_>,
    files: &OptionFiles,
) -> Result<Option<String>, String> {
    let Some(host) = url.hosts.first_mut() else { return Ok(None) };
    if let Some(socket) = given.text("socket") {
        return match ["localhost", "127.0.0.1", "::1"].contains(&host.name.to_lowercase().as_str())
        {
            true => Ok(Some(socket.to_owned())),
            false => {
                Err("names a socket, which is on this machine, and another host; leave one out"
                    .to_owned())
            }
        };
    }
    if let Some(name) = files.text("host").filter(|_| !has_host) {
        name.clone_into(&mut host.name);
    }
    // A port in the URL names a server, which need not be the one behind the files' socket.
    if host.port.is_some() {
        return Ok(None);
    }
    let port = files.text("port").map(str::parse).transpose().map_err(|_| {
        let file = files.get("port").map(|found| found.file.display().to_string());
        format!("the port in {} is not a number up to 65535; mend it", file.unwrap_or_default())
    })?;
    host.port = port.filter(|&port| port > 0);
    let wants_tcp = files.text("protocol").is_some_and(|name| name.eq_ignore_ascii_case("tcp"));
    Ok(files.text("socket").filter(|_| host.name == "localhost" && !wants_tcp).map(str::to_owned))
}

/// Adds Connector/J's parameters for the client's TLS options, and returns the file of the client's key.
fn add_tls(
    url: &mut JdbcUrl,
    given: Parameters<'_>,
    files: &OptionFiles,
) -> Result<Option<String>, String> {
    let has_any = |names: &[&str]| names.iter().any(|name| given.text(name).is_some());
    let has_mode =
        has_any(&["ssl-mode", "sslMode", "useSSL", "requireSSL", "verifyServerCertificate"]);
    let has_trust = has_any(&["ssl-ca", "serverSslCert", "trustCertificateKeyStoreUrl"]);
    let has_identity = has_any(&["ssl-cert", "clientCertificateKeyStoreUrl"]);
    let option =
        |name, is_settled: bool| given.text(name).or(files.text(name).filter(|_| !is_settled));
    if let Some((name, found)) = UNSUPPORTED.iter().find_map(|name| Some((name, files.get(name)?)))
        && !has_trust
    {
        return Err(format!(
            "{} sets {name}, which is not supported; give the URL ssl-ca, or defaults-file=/dev/null",
            found.file.display()
        ));
    }
    let ca = option("ssl-ca", has_trust);
    // MariaDB's client has two flags in place of ssl-mode.
    let by_flags = match (files.flag("ssl"), files.flag("ssl-verify-server-cert")) {
        (Some(false), _) => Some("DISABLED"),
        (_, Some(true)) => Some("VERIFY_IDENTITY"),
        (Some(true), _) if ca.is_none() => Some("REQUIRED"),
        _ => None,
    };
    // A file's weaker mode must not turn off the check that the URL's own CA asks for.
    let is_allowed = |mode: &&str| !has_trust || mode.to_uppercase().starts_with("VERIFY");
    let of_files = files.text("ssl-mode").or(by_flags).filter(|_| !has_mode).filter(is_allowed);
    for (name, value) in [
        ("sslMode", given.text("ssl-mode").or(of_files)),
        ("serverSslCert", ca),
        ("clientCertificateKeyStoreUrl", option("ssl-cert", has_identity)),
    ] {
        url.parameters.extend(value.map(|value| (name.to_owned(), value.to_owned())));
    }
    Ok(option("ssl-key", has_identity).map(str::to_owned))
}

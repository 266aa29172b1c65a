//! The TLS parameters of a JDBC URL, as settings for both drivers and the tunnel.

use std::sync::Arc;

use mysql_async::{ClientIdentity, SslOpts};
use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};

use super::keystore::{self, Pem};
use super::parameters::Parameters;
use super::verifier::{self, Trust};

/// Any of these URL parameters shows that the URL's author wants TLS, unless it turns TLS off.
const TLS_PARAMETERS: [&str; 7] = [
    "useSSL",
    "serverSslCert",
    "verifyServerCertificate",
    "trustCertificateKeyStoreUrl",
    "clientCertificateKeyStoreUrl",
    "enabledTLSProtocols",
    "tlsVersions",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Disabled,
    /// TLS if it works.
    Unspecified,
    /// TLS if the server offers it.
    Preferred,
    Required,
    VerifyCa,
    VerifyIdentity,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encryption {
    /// The driver checks no certificate.
    ByDriver,
    /// TLS through the tunnel, for a certificate that must be checked, or that the drivers cannot read. sqlx
    /// would trust the public authorities beside a given one.
    ByTunnel,
    None,
}

pub struct Tls {
    pub mode: Mode,
    trusted: Option<Arc<Pem>>,
    client: Option<Arc<Pem>>,
}

impl Tls {
    pub fn new(
        parameters: Parameters<'_>,
        key_file: Option<&str>,
        warn: impl Fn(&str),
    ) -> Result<Self, String> {
        let store = |prefix: &str| {
            let (url, password) =
                (format!("{prefix}KeyStoreUrl"), format!("{prefix}KeyStorePassword"));
            let read = |path| keystore::read(path, parameters.text(&password).unwrap_or_default());
            parameters.text(&url).map(read).transpose().map_err(|cause| format!("{url}: {cause}"))
        };
        let mode = read_mode(parameters, &warn)?;
        if mode < Mode::Required && parameters.flag("allowPublicKeyRetrieval")? == Some(false) {
            warn(
                "allowPublicKeyRetrieval=false cannot be enforced; add requireSSL=true to protect the login",
            );
        }
        let protocols = parameters.text("enabledTLSProtocols").or(parameters.text("tlsVersions"));
        if mode != Mode::Disabled && protocols.is_some_and(|list| !list.contains("TLSv1.2")) {
            warn(
                "the TLS version cannot be chosen; the newest of 1.2 and 1.3 that the server offers is used",
            );
        }
        if mode == Mode::Disabled {
            return Ok(Self { mode, trusted: None, client: None });
        }
        let mut client = store("clientCertificate")?;
        if let Some(path) = key_file {
            let certificates =
                client.ok_or("ssl-key needs its certificate; add ssl-cert")?.certificates.clone();
            let key = keystore::read_key(path).map_err(|cause| format!("ssl-key: {cause}"))?;
            client = Some(Arc::new(Pem { certificates, key }));
        }
        if client.as_ref().is_some_and(|pem| pem.key.is_empty()) {
            return Err(
                "the client's certificate has no private key; add that to the same file".to_owned()
            );
        }
        // MariaDB's driver names the file that it trusts in this way.
        let trusted = match parameters.text("serverSslCert") {
            Some(path) => {
                Some(keystore::read(path, "").map_err(|cause| format!("serverSslCert: {cause}"))?)
            }
            None => store("trustCertificate")?,
        };
        if trusted.is_some() && mode < Mode::VerifyCa {
            warn(
                "the URL names a CA but turns the check of the certificate off; use sslMode=VERIFY_CA",
            );
        }
        Ok(Self { mode, trusted, client })
    }

    /// What the first connection tries. Nobody can listen in on a Unix socket.
    pub fn first_encryption(&self, has_socket: bool) -> Encryption {
        match self.mode {
            Mode::Disabled => Encryption::None,
            Mode::Unspecified | Mode::Preferred if has_socket => Encryption::None,
            Mode::Required if has_socket => Encryption::ByTunnel,
            Mode::Unspecified | Mode::Preferred | Mode::Required => Encryption::ByDriver,
            Mode::VerifyCa | Mode::VerifyIdentity => Encryption::ByTunnel,
        }
    }

    pub fn for_mysql_async(&self) -> SslOpts {
        let identity = |pem: &Pem| {
            ClientIdentity::new(pem.certificates.clone().into(), pem.key.clone().into())
        };
        SslOpts::default()
            .with_danger_accept_invalid_certs(true)
            .with_client_identity(self.client.as_deref().map(identity))
    }

    pub fn for_tunnel(&self) -> Result<rustls::ClientConfig, String> {
        let trust = (self.mode >= Mode::VerifyCa)
            .then(|| Trust::new(self.trusted.as_deref(), self.mode == Mode::VerifyIdentity));
        let trust =
            trust.transpose().map_err(|error| format!("the trusted certificates: {error}"))?;
        verifier::client_config(trust, self.client.as_deref()).map_err(|error| error.to_string())
    }

    pub fn for_sqlx(&self, mut options: MySqlConnectOptions) -> MySqlConnectOptions {
        if let Some(pem) = &self.client {
            options = options
                .ssl_client_cert_from_pem(&pem.certificates)
                .ssl_client_key_from_pem(&pem.key);
        }
        options.ssl_mode(MySqlSslMode::Required)
    }
}

fn read_mode(parameters: Parameters<'_>, warn: impl Fn(&str)) -> Result<Mode, String> {
    if let Some(name) = parameters.text("sslMode") {
        return match name.to_ascii_uppercase().replace('-', "_").as_str() {
            "DISABLED" | "DISABLE" => Ok(Mode::Disabled),
            "PREFERRED" => Ok(Mode::Preferred),
            "REQUIRED" | "TRUST" => Ok(Mode::Required),
            "VERIFY_CA" => Ok(Mode::VerifyCa),
            "VERIFY_IDENTITY" | "VERIFY_FULL" => Ok(Mode::VerifyIdentity),
            _ => Err("sslMode must be DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY"
                .to_owned()),
        };
    }
    let (use_ssl, verify) =
        (parameters.flag("useSSL")?, parameters.flag("verifyServerCertificate")?);
    if use_ssl == Some(false) {
        return Ok(Mode::Disabled);
    }
    let has_trust_store = ["trustCertificateKeyStoreUrl", "serverSslCert"]
        .iter()
        .any(|name| parameters.text(name).is_some());
    if verify.unwrap_or(has_trust_store) {
        return Ok(Mode::VerifyCa);
    }
    if use_ssl == Some(true) && verify.is_none() {
        warn(
            "useSSL=true alone does not check the server's certificate; add verifyServerCertificate=true or =false",
        );
    }
    Ok(if parameters.flag("requireSSL")? == Some(true) {
        Mode::Required
    } else if TLS_PARAMETERS.iter().any(|name| parameters.text(name).is_some()) {
        Mode::Preferred
    } else {
        Mode::Unspecified
    })
}

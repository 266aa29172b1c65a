//! Logins with `caching_sha2_password`, and the TLS parameters of a JDBC URL, through both drivers.

use datax_testdb::{Flavour, Server};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, DnValue, IsCa,
    KeyPair, PublicKeyData, SigningKey,
};
use serde_json::json;

use crate::support::{DatabasePair, INSERT, Outcome, User, datax};

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// A certificate for `name`, then its key.
fn identity(name: &str, issuer: &CertifiedIssuer<'_, KeyPair>) -> String {
    let key = KeyPair::generate().unwrap();
    CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, issuer).unwrap().pem()
        + &key.serialize_pem()
}

#[test]
fn tls_is_used_and_checked_as_the_url_asks() {
    let directory = tempfile::tempdir().unwrap();
    let file = |name: &str, content: &[u8]| {
        std::fs::write(directory.path().join(name), content).unwrap();
        directory.path().join(name).display().to_string()
    };
    let issuer = authority("test authority");
    let (trusted, stranger) = (
        file("ca.pem", issuer.pem().as_bytes()),
        file("stranger.pem", authority("stranger").pem().as_bytes()),
    );
    let (own, client) = (
        file("server.pem", identity("localhost", &issuer).as_bytes()),
        file("client.pem", identity("client", &issuer).as_bytes()),
    );
    let (jks, pkcs12) = java_trust_stores(issuer.der());
    let (jks, pkcs12) = (file("trust.jks", &jks), file("trust.p12", &pkcs12));
    let server = Server::local(
        Flavour::Mysql84,
        &[
            &format!("--ssl-ca={trusted}"),
            &format!("--ssl-cert={own}"),
            &format!("--ssl-key={own}"),
        ],
    )
    .unwrap();

    let pair = DatabasePair::new(&server, &server, INSERT);
    pair.create("id INT");
    pair.fill(1, "n");
    let (reader, writer) =
        (User::create(&pair.source, "SELECT"), User::create(&pair.target, "SELECT, INSERT"));
    let trust = |path: &str| {
        format!("trustCertificateKeyStoreUrl=file:{path}&trustCertificateKeyStorePassword=hunter2")
    };
    let (by_name, by_address) = ("localhost", "127.0.0.1");
    for (required, host, parameters, refusal) in [
        ("NONE", by_address, "useSSL=false".to_owned(), None),
        ("SSL", by_address, "useSSL=false".to_owned(), Some("Access denied")),
        ("SSL", by_address, String::new(), None),
        (
            "SSL",
            by_address,
            "useSSL=true&requireSSL=true&verifyServerCertificate=false".to_owned(),
            None,
        ),
        (
            "SSL",
            by_address,
            "useSSL=true&verifyServerCertificate=true".to_owned(),
            Some("UnknownIssuer"),
        ),
        (
            "SSL",
            by_address,
            format!("useSSL=true&verifyServerCertificate=true&{}", trust(&jks)),
            None,
        ),
        ("SSL", by_address, format!("sslMode=VERIFY_CA&{}", trust(&pkcs12)), None),
        (
            "SSL",
            by_address,
            format!("sslMode=VERIFY_CA&{}", trust(&stranger)),
            Some("UnknownIssuer"),
        ),
        (
            "SSL",
            by_address,
            format!("sslMode=VERIFY_CA&{}x", trust(&jks)),
            Some("check the file and its password"),
        ),
        ("SSL", by_address, format!("serverSslCert={trusted}"), None),
        ("SSL", by_address, format!("serverSslCert={stranger}"), Some("UnknownIssuer")),
        ("SSL", by_name, format!("sslMode=VERIFY_IDENTITY&{}", trust(&trusted)), None),
        (
            "SSL",
            by_address,
            format!("sslMode=VERIFY_IDENTITY&{}", trust(&trusted)),
            Some("not valid for name"),
        ),
        (
            "X509",
            by_address,
            format!("serverSslCert={trusted}&clientCertificateKeyStoreUrl=file:{client}"),
            None,
        ),
        ("X509", by_address, "sslMode=REQUIRED".to_owned(), Some("Access denied")),
        (
            "X509",
            by_address,
            format!("sslMode=REQUIRED&clientCertificateKeyStoreUrl=file:{client}"),
            None,
        ),
    ] {
        // The flush empties the password cache, so that the login takes the full exchange.
        pair.at_source(&format!(
            "ALTER USER {}, {} REQUIRE {required}; FLUSH PRIVILEGES",
            reader.name, writer.name
        ));
        let url = |name: &str| json!({"jdbcUrl": format!("jdbc:mysql://{host}:{}/{name}?{parameters}", server.address.port)});
        println!("{required} {host} {parameters}");
        let reading = pair.job().reader(reader.login()).reading(url(&pair.source.name));
        let writing = pair.job().writer(writer.login()).writing(url(&pair.target.name));
        for job in [reading, writing] {
            let outcome = job.run().never_says("hunter2");
            match refusal {
                None => outcome.counts(1, 0),
                Some(cause) => outcome.fails().says(cause),
            };
        }
    }

    // A command takes the mysql client's options too, and those of its URL win.
    let (certificate, key) = std::fs::read_to_string(&client)
        .unwrap()
        .split_once("-----BEGIN PRIVATE")
        .map(|(certificate, key)| {
            (
                file("cert.pem", certificate.as_bytes()),
                file("key.pem", format!("-----BEGIN PRIVATE{key}").as_bytes()),
            )
        })
        .unwrap();
    let options = file(
        "my.cnf",
        format!("[client]\nssl-ca={trusted}\nssl_cert={certificate}\nssl-key={key}").as_bytes(),
    );
    for (parameters, refusal) in [
        (format!("ssl-mode=VERIFY_CA&ssl-ca={trusted}&ssl-cert={certificate}&ssl-key={key}"), None),
        (format!("ssl-mode=required&ssl-cert={certificate}&ssl-key={key}"), None),
        (format!("defaults-file={options}"), None),
        (format!("defaults-file={options}&ssl-ca={stranger}"), Some("UnknownIssuer")),
        (format!("defaults-file={options}&ssl-mode=VERIFY_IDENTITY"), Some("not valid for name")),
        (format!("defaults-file={options}&useSSL=false"), Some("Access denied")),
        (format!("ssl-key={key}"), Some("add ssl-cert")),
    ] {
        let (name, port) = (&pair.source.name, server.address.port);
        let url = format!(
            "mysql://{}:{}@{by_address}:{port}/{name}?{parameters}",
            reader.name,
            User::PASSWORD
        );
        let outcome =
            Outcome::from(datax().args(["verify", &url, &pair.source.url()]).output().unwrap());
        match refusal {
            None => outcome.succeeds(),
            Some(cause) => outcome.fails().says(cause),
        };
    }

    // The check's connection fills the cache; emptying it again leaves the full exchange to sqlx.
    pair.at_source(&format!("ALTER USER {} REQUIRE NONE", reader.name));
    let with = |parameters: &str| pair.source.jdbc_url().replace("useSSL=false", parameters);
    let verifying = with(&format!("sslMode=VERIFY_CA&{}", trust(&trusted)));
    for url in [pair.source.jdbc_url(), with("sslMode=REQUIRED"), verifying.clone()] {
        pair.job()
            .reader(reader.login())
            .reading(json!({"jdbcUrl": url}))
            .writer(json!({"preSql": ["flush privileges"]}))
            .run()
            .counts(1, 0);
    }

    // No public authority signs for a test, but the error shows whether its key was tried: only an
    // issuer that is trusted can have a bad signature. preSql changes the certificate after the
    // check, so that the connection that reads rows is the first to see it.
    let posing = named_as_a_public_authority();
    let posing_ca = file("posing-ca.pem", posing.pem().as_bytes());
    let posing = file("posing.pem", identity("localhost", &posing).as_bytes());
    let show = |ca: &str, path: &str| {
        format!(
            "SET GLOBAL ssl_ca = '{ca}', ssl_cert = '{path}', ssl_key = '{path}'; ALTER INSTANCE RELOAD TLS"
        )
    };
    let job = |url: &str| pair.job().queries(&["SELECT 1"]).reading(json!({"jdbcUrl": url}));
    for url in [verifying, with(&format!("serverSslCert={trusted}"))] {
        pair.at_source(&show(&trusted, &own));
        let outcome = job(&url).writer(json!({"preSql": [show(&posing_ca, &posing)]})).run();
        outcome.fails().says("Running preSql").says("UnknownIssuer");
    }
    job(&with("sslMode=VERIFY_CA")).run().fails().says("BadSignature");
}

fn named_as_a_public_authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name = DistinguishedName::new();
    for (kind, text) in [
        (DnType::CountryName, "US"),
        (DnType::OrganizationName, "Internet Security Research Group"),
        (DnType::CommonName, "ISRG Root X2"),
    ] {
        params.distinguished_name.push(kind, DnValue::PrintableString(text.try_into().unwrap()));
    }
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap();
    CertifiedIssuer::self_signed(params, key).unwrap()
}

#[test]
fn a_server_without_tls_is_refused_only_when_tls_is_required() {
    let server = Server::local(Flavour::Mysql84, &["--tls-version="]).unwrap();
    let pair = DatabasePair::new(&server, &server, INSERT);
    pair.create("id INT");
    pair.fill(1, "n");
    let url = |database: &datax_testdb::Database, parameters| json!({"jdbcUrl": database.jdbc_url().replace("useSSL=false", parameters)});
    pair.job()
        .reading(url(&pair.source, ""))
        .writing(url(&pair.target, ""))
        .run()
        .counts(1, 0)
        .says("without TLS");
    pair.job().reading(url(&pair.source, "sslMode=PREFERRED")).run().counts(1, 0);
    pair.job()
        .reading(url(&pair.source, "requireSSL=true"))
        .run()
        .fails()
        .says("does not offer it");
    pair.job()
        .writing(url(&pair.target, "sslMode=REQUIRED"))
        .run()
        .fails()
        .says("does not offer it");
}

#[test]
fn a_version_1_certificate_encrypts_and_a_failed_handshake_is_not_bypassed() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("v1.pem").display().to_string();
    std::fs::write(&path, version_1_identity()).unwrap();
    let options = ["ca", "cert", "key"].map(|part| format!("--ssl-{part}={path}"));
    let server = Server::local(Flavour::Mysql84, &options.each_ref().map(String::as_str)).unwrap();
    let pair = DatabasePair::new(&server, &server, INSERT);
    pair.create("id INT, v LONGTEXT");
    pair.fill(20, "n, REPEAT(MD5(n), n * 1000)");
    let user = User::create(&pair.source, "ALL");
    let _same = User::named(&user.name, &pair.target, "ALL");
    let copy = |required: &str, parameters: &str| {
        // Each flush empties the password cache, so that both drivers take the full exchange.
        pair.at_source(&format!("ALTER USER {} REQUIRE {required}; FLUSH PRIVILEGES", user.name));
        pair.at_source(&format!("GRANT RELOAD ON *.* TO {}", user.name));
        let url = |database: &datax_testdb::Database| json!({"jdbcUrl": database.jdbc_url().replace("useSSL=false", parameters)});
        let job = pair.job().reader(user.login()).writer(user.login());
        let job = job.writer(json!({"preSql": ["truncate t", "flush privileges"]}));
        job.reading(url(&pair.source)).writing(url(&pair.target)).run()
    };
    let reload = |settings: &str| {
        pair.at_source(&format!("SET GLOBAL {settings}; ALTER INSTANCE RELOAD TLS"))
    };
    let asking =
        ["useSSL=true&verifyServerCertificate=false", "sslMode=PREFERRED", "sslMode=REQUIRED"];
    for version in ["TLSv1.3", "TLSv1.2"] {
        reload(&format!("tls_version = '{version}'"));
        for parameters in asking.into_iter().chain([""]) {
            copy("SSL", parameters).counts(20, 0).never_says("without TLS");
            pair.assert_same("id, v");
        }
        copy("X509", &format!("clientCertificateKeyStoreUrl=file:{path}")).counts(20, 0);
        copy("X509", "sslMode=REQUIRED").fails().says("Access denied");
        copy("NONE", &format!("sslMode=VERIFY_CA&trustCertificateKeyStoreUrl=file:{path}"))
            .fails()
            .says("issue it as version 3");
    }

    // No client has a cipher in common with this server.
    reload("ssl_cipher = 'DHE-RSA-AES128-GCM-SHA256'");
    for parameters in asking {
        copy("NONE", parameters).fails().says("TLS failed").never_says("without TLS");
    }
    copy("NONE", "").counts(20, 0).says("without TLS");
}

/// A self-signed certificate without a version, as `openssl x509 -req` makes, then its key.
fn version_1_identity() -> String {
    let der = |tag: u8, parts: &[&[u8]]| {
        let content = parts.concat();
        let length = match content.len().to_be_bytes() {
            [.., 0, short @ ..0x80] => vec![short],
            [.., 0, low] => vec![0x81, low],
            [.., high, low] => vec![0x82, high, low],
        };
        [vec![tag], length, content].concat()
    };
    let sequence = |parts: &[&[u8]]| der(0x30, parts);
    let key = KeyPair::generate().unwrap();
    let ecdsa_with_sha256 = sequence(&[b"\x06\x08\x2a\x86\x48\xce\x3d\x04\x03\x02"]);
    let common_name = sequence(&[b"\x06\x03\x55\x04\x03", &der(0x0c, &[b"localhost"])]);
    let name = sequence(&[&der(0x31, &[&common_name])]);
    let validity = sequence(&[&der(0x17, &[b"200101000000Z"]), &der(0x18, &[b"29990101000000Z"])]);
    let (serial, public_key) = (der(0x02, &[&[1]]), key.subject_public_key_info());
    let signed = sequence(&[&serial, &ecdsa_with_sha256, &name, &validity, &name, &public_key]);
    let signature = der(0x03, &[&[0], &key.sign(&signed).unwrap()]);
    let certificate = sequence(&[&signed, &ecdsa_with_sha256, &signature]);
    pem::encode(&pem::Pem::new("CERTIFICATE", certificate)) + &key.serialize_pem()
}

/// A JKS and a PKCS #12 store that trust the certificate.
fn java_trust_stores(certificate: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let (mut store, mut jks) = (jks::KeyStore::new(), Vec::new());
    let content = jks::Certificate { cert_type: "X.509".to_owned(), content: certificate.to_vec() };
    let entry = jks::TrustedCertificateEntry {
        creation_time: std::time::SystemTime::now(),
        certificate: content,
    };
    store.set_trusted_certificate_entry("ca", entry).unwrap();
    store.store(&mut jks, b"hunter2").unwrap();

    let mut store = p12_keystore::KeyStore::new();
    store.add_entry(
        "ca",
        p12_keystore::KeyStoreEntry::Certificate(
            p12_keystore::Certificate::from_der(certificate).unwrap(),
        ),
    );
    (jks, store.writer("hunter2").write().unwrap())
}

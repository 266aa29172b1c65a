//! Logins with `caching_sha2_password`, and the TLS parameters of a JDBC URL, through both drivers.

use datax_testdb::{Flavour, Server};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

use crate::support::{INSERT, Scene, User};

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

    let scene = Scene::new(&server, &server, INSERT);
    scene.create("id INT");
    scene.fill(1, "n");
    let (reader, writer) =
        (User::create(&scene.source, "SELECT"), User::create(&scene.target, "SELECT, INSERT"));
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
        ("SSL", by_name, format!("sslMode=VERIFY_IDENTITY&{}", trust(&trusted)), None),
        (
            "SSL",
            by_address,
            format!("sslMode=VERIFY_IDENTITY&{}", trust(&trusted)),
            Some("not valid for name"),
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
        scene.at_source(&format!(
            "ALTER USER {}, {} REQUIRE {required}; FLUSH PRIVILEGES",
            reader.name, writer.name
        ));
        let url = |name: &str| json!({"jdbcUrl": format!("jdbc:mysql://{host}:{}/{name}?{parameters}", server.address.port)});
        println!("{required} {host} {parameters}");
        let reading = scene.job().reader(reader.login()).reading(url(&scene.source.name));
        let writing = scene.job().writer(writer.login()).writing(url(&scene.target.name));
        for job in [reading, writing] {
            let outcome = job.run().never_says("hunter2");
            match refusal {
                None => outcome.counts(1, 0),
                Some(cause) => outcome.fails().says(cause),
            };
        }
    }

    // The check's connection fills the cache; emptying it again leaves the full exchange to sqlx.
    scene.at_source(&format!("ALTER USER {} REQUIRE NONE", reader.name));
    for url in [
        scene.source.jdbc_url(),
        scene.source.jdbc_url().replace("useSSL=false", "sslMode=REQUIRED"),
    ] {
        scene
            .job()
            .reader(reader.login())
            .reading(json!({"jdbcUrl": url}))
            .writer(json!({"preSql": ["flush privileges"]}))
            .run()
            .counts(1, 0);
    }
}

#[test]
fn a_server_without_tls_is_refused_only_when_tls_is_required() {
    let server = Server::local(Flavour::Mysql84, &["--tls-version="]).unwrap();
    let scene = Scene::new(&server, &server, INSERT);
    scene.create("id INT");
    scene.fill(1, "n");
    let url = |database: &datax_testdb::Database, parameters| json!({"jdbcUrl": database.jdbc_url().replace("useSSL=false", parameters)});
    scene
        .job()
        .reading(url(&scene.source, ""))
        .writing(url(&scene.target, ""))
        .run()
        .counts(1, 0)
        .says("without TLS");
    scene
        .job()
        .reading(url(&scene.source, "requireSSL=true"))
        .run()
        .fails()
        .says("does not offer it");
    scene
        .job()
        .writing(url(&scene.target, "sslMode=REQUIRED"))
        .run()
        .fails()
        .says("does not offer it");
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

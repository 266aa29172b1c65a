//! No output repeats a password, wherever it was typed; and a login that cannot work says why.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::json;

use crate::support::{DatabasePair, Outcome, datax};

const SECRET: &str = "hunter2";

fn run(arguments: &[&str]) -> Outcome {
    Outcome::from(datax().args(arguments).output().unwrap()).never_says(SECRET)
}

#[test]
fn a_mistyped_url_shows_no_password() {
    let pair = DatabasePair::loading();
    let server = format!("127.0.0.1:{}", pair.source.address.port);
    let directory = tempfile::tempdir().unwrap();
    let report = directory.path().join("report.json").display().to_string();
    // A server may ask an unknown user for a plugin that is not supported.
    let denied = "check username";
    for (url, cause) in [
        ("dx%3Ahunter2@SERVER/d", denied),
        ("dx;hunter2@SERVER/d", denied),
        ("dx'@'hunter2@SERVER/d", denied),
        ("SERVER/d?user=dx:hunter2", denied),
        ("SERVER/d?user=dx,password=hunter2", "& is needed"),
        ("SERVER/d?user=dx%26pwd%3Dhunter2", "& is needed"),
        ("dx@SERVER/d?serverTimezone=UTC?Password = hunter2", "& is needed"),
        ("dx@SERVER/d?trustCertificateKeyStoreUrl=a,keyStorePassword=hunter2", "& is needed"),
        ("dx@SERVER/d%3Fpassword%3Dhunter2", "parameters in its database name"),
        ("dx%3Ahunter2%40localhost/d?user=dx", "login before the host"),
    ] {
        let url = format!("mysql://{}", url.replace("SERVER", &server));
        let other = format!("mysql://dx@{server}/e");
        run(&["copy", &url, &other, "--log-format=json", "--report", &report]).fails().says(cause);
        assert!(!std::fs::read_to_string(&report).unwrap().contains(SECRET), "{url}");
    }
    for (url, cause) in [
        ("SERVER/d?user=dx,password=hunter2", "& is needed"),
        ("SERVER/d?user=dx%3Ahunter2", denied),
        ("localhost:1/hunter2@SERVER/d", "login before the host"),
    ] {
        let url = json!({"jdbcUrl": format!("jdbc:mysql://{}", url.replace("SERVER", &server))});
        for job in [pair.job().reading(url.clone()), pair.job().writing(url)] {
            job.command(&["check"]).fails().says(cause).never_says(SECRET);
        }
    }
}

#[test]
fn a_url_is_refused_as_any_flags_value() {
    let place = "mysql://dx@127.0.0.1:1/d";
    for url in [
        "mysql://dx:hunter2@127.0.0.1:1/d",
        "jdbc:mysql://127.0.0.1:1/d?password=hunter2",
        "dx:hunter2@127.0.0.1:1/d",
        "host=127.0.0.1;pwd=hunter2",
    ] {
        for flag in ["--tables", "--exclude", "--incremental", "--report", "--dirty-file"] {
            run(&["copy", place, place, flag, url]).exits(2).says("out of place").says(flag);
        }
        for arguments in [
            &["copy", place, place, "--channels", url][..],
            &["copy", place, place, url],
            &["--metrics-file", url, "copy", place, place],
            &["cluster", "status", "job.json", "--run-id", url],
            &["cluster", "manifest", "job.json", "--run-id=1", "--image", url],
            &["-r", url, "-w", "mysqlwriter"],
        ] {
            run(arguments).exits(2);
        }
        run(&[url]).fails().says("names a database");
        run(&["check", url]).fails().says("names a database");
    }
}

#[test]
fn a_warning_quotes_no_part_of_a_password() {
    let keys = json!({"password=hunter2": "", "pwd": "a${hunter2}"});
    let url = json!({"jdbcUrl": "jdbc:mysql://127.0.0.1:1/d?password=a${hunter2}"});
    let job = DatabasePair::loading().job().reader(keys).reading(url);
    let outcome = job.command(&["check", "--offline"]).succeeds();
    outcome.says("password=***: unknown key").says("pwd: unknown key").never_says(SECRET);
}

#[test]
fn an_emitted_job_has_only_parameters_that_are_no_secret() {
    let pair = DatabasePair::loading();
    pair.create("id INT PRIMARY KEY");
    let url = |database: &datax_testdb::Database| {
        let datax_testdb::Address { user, password, host, port } = &database.address;
        let parameters = "pwd=hunter2&token=hunter2&useSSL=false&connectTimeout=9000";
        format!("mysql://{user}:{password}@{host}:{port}/{}?{parameters}", database.name)
    };
    run(&["copy", &url(&pair.source), &url(&pair.target), "--emit-job"])
        .succeeds()
        .says("?useSSL=false&connectTimeout=9000\"");
}

/// Greets as MariaDB does, and then asks for `plugin`. Debian's `-core` packages have no plugins.
fn ask_for_plugin(mut client: TcpStream, plugin: &str) -> std::io::Result<()> {
    let greeting = [
        &b"\x0a5.5.5-11.8.2-MariaDB\0\x01\0\0\0nonce-01\0\xfe\xf7\x2d\x02\0\xff\x81\x15"[..],
        &[0; 10],
        b"nonce-012345\0mysql_native_password\0",
    ];
    let switch = [b"\xfe", plugin.as_bytes(), b"\0", &[b'n'; 32]];
    let parsec_salt = [&b"\x01P\0"[..], &[b's'; 18]];
    for (sequence, packet) in
        [(0, greeting.concat()), (2, switch.concat()), (4, parsec_salt.concat())]
    {
        client.write_all(&[&[packet.len() as u8, 0, 0, sequence][..], &packet].concat())?;
        let mut header = [0; 4];
        client.read_exact(&mut header)?;
        client.read_exact(&mut vec![0; u16::from_le_bytes([header[0], header[1]]).into()])?;
    }
    Ok(())
}

#[test]
fn an_ed25519_or_parsec_account_is_refused_before_any_write() {
    let pair = DatabasePair::loading();
    pair.create("id INT");
    pair.at_target("INSERT INTO t VALUES (1)");
    for (plugin, name, password) in [
        ("client_ed25519", "ed25519", SECRET),
        ("parsec", "parsec", SECRET),
        ("parsec", "parsec", ""),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = json!({"jdbcUrl": format!("jdbc:mysql://{}/d", listener.local_addr().unwrap())});
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|client| _ = ask_for_plugin(client, plugin))
        });
        let job = pair.job().writer(json!({"preSql": ["truncate table t"]}));
        let login = json!({"password": password});
        for job in
            [job.clone().reader(login.clone()).reading(url.clone()), job.writer(login).writing(url)]
        {
            job.run().fails().says(name).says("mysql_native_password").never_says("panicked");
        }
    }
    assert_eq!(pair.at_target("SELECT COUNT(*) FROM t"), "1");
}

#[test]
fn a_password_too_long_for_rsa_is_an_error() {
    let job = DatabasePair::loading().job().reader(json!({"password": "p".repeat(300)}));
    job.run().fails().says("password").never_says("panicked");
}

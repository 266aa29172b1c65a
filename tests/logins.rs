//! A URL is completed as the `mysql` client would complete it.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use datax_testdb::{Flavour, Server, unused_port};
use serde_json::json;
use tempfile::TempDir;

use crate::support::{DatabasePair, INSERT, Outcome, User, datax};

/// A user's home, with a source to log in to.
struct Home {
    folder: TempDir,
    pair: DatabasePair,
}

impl Home {
    fn new(pair: DatabasePair) -> Self {
        pair.at_source("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)");
        Self { folder: tempfile::tempdir().unwrap(), pair }
    }

    fn write(&self, name: &str, text: &str) -> String {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
        path.display().to_string()
    }

    fn enter<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command
            .env("HOME", self.folder.path())
            .env_remove("MYSQL_PWD")
            .env_remove("MYSQL_TEST_LOGIN_FILE")
    }

    /// `source` is a URL with `DB` for its database.
    fn copy(&self, source: &str, variables: &[(&str, &str)], flags: &[&str]) -> Outcome {
        let urls = [source.replace("DB", &self.pair.source.name), self.pair.target.url()];
        let mut command = datax();
        self.enter(&mut command).envs(variables.iter().copied()).arg("copy").args(urls);
        let output = command.args(["--if-exists", "truncate"]).args(flags).output().unwrap();
        Outcome::from(output).never_says("hunter2")
    }
}

#[test]
fn a_password_is_taken_from_the_first_place_that_has_one_and_a_refusal_names_that() {
    let home = Home::new(DatabasePair::inserting());
    let user = User::create(&home.pair.source, "SELECT");
    let (name, password, address) = (&user.name, User::PASSWORD, &home.pair.source.address);
    let place = format!("{}:{}/DB", address.host, address.port);
    let url = format!("mysql://{name}@{place}");
    home.copy(&url, &[], &[]).fails().says("as no password is in the URL, DATAX_READER_PASSWORD");
    home.copy(&url, &[("MYSQL_PWD", password)], &[]).succeeds();
    home.copy(&url, &[("MYSQL_PWD", "hunter2")], &[])
        .fails()
        .says("with the password from MYSQL_PWD");

    let own =
        home.write("conf/b.cnf", &format!("[client]\r\npassword = \"{password}\"  # shared\r\n"));
    home.write("conf/a.cnf", "[client]\npassword=hunter2");
    home.write("conf/c.cnf.old", "[client]\npassword=hunter2");
    let folder = own.trim_end_matches("b.cnf");
    let usual = home.write(
        ".my.cnf",
        &format!("[mysqld]\nport=1\nskip-name-resolve\n[client]\nuser={name}\nhost={}\n!includedir {folder}\nport={}", address.host, address.port),
    );
    home.copy("mysql:///DB", &[("MYSQL_PWD", "hunter2")], &["--verify"]).succeeds();
    assert_eq!(home.pair.at_target("SELECT * FROM t"), "1");
    home.copy(&url, &[("DATAX_READER_PASSWORD", "hunter2")], &[])
        .fails()
        .says("from DATAX_READER_PASSWORD");
    home.copy(
        &format!("mysql://{name}:hunter2@{place}"),
        &[("DATAX_READER_PASSWORD", password)],
        &[],
    )
    .fails()
    .says("from the URL");
    home.copy(&format!("{url}?defaults-file=~/conf/a.cnf"), &[], &[])
        .fails()
        .says("conf/a.cnf (MySQL error 1045)");
    home.copy(&format!("{url}?defaults-file=~/none"), &[], &[]).fails().says("check the path");

    let job = home.pair.job().reader(json!({"username": name, "password": ""}));
    Outcome::from(job.start_with(home.enter(&mut datax()).env("MYSQL_PWD", password)))
        .fails()
        .says("Access denied");
    std::fs::set_permissions(&usual, PermissionsExt::from_mode(0o666)).unwrap();
    home.copy(&url, &[], &[]).fails().says("anyone may write to it");
    home.write("loop.cnf", &format!("!include {}/loop.cnf", home.folder.path().display()));
    home.copy(&format!("{url}?defaults-file=~/loop.cnf"), &[], &[]).fails().says("includes itself");
}

#[test]
fn a_login_path_and_a_socket_serve_a_copy_and_a_follower() {
    let server = Server::local(Flavour::Mysql84, &["--log-bin", "--server-id=1"]).unwrap();
    let home = Home::new(DatabasePair::new(&server, &crate::support::INSERTING, INSERT));
    let (socket, address) = (home.pair.at_source("SELECT @@socket"), &server.address);
    // A server that has not cached the password wants it in another way on a socket.
    home.pair.at_source("FLUSH PRIVILEGES");
    let url = format!(
        "mysql://{}:{}@localhost:{}/DB?socket={socket}",
        address.user,
        address.password,
        unused_port().unwrap()
    );
    home.copy(&url, &[], &["--follow", "--until-caught-up"]).succeeds();
    home.pair.at_source("INSERT INTO t VALUES (2)");
    home.copy(
        &format!("{url}&ssl-mode=REQUIRED"),
        &[],
        &["--follow", "--until-caught-up", "--verify"],
    )
    .succeeds();
    assert_eq!(home.pair.at_target("SELECT SUM(id) FROM t"), "3");
    home.pair.at_target("DROP TABLE _datax_rs_follow");
    home.copy(&url, &[], &["--emit-job"]).fails().says("neither a socket");
    home.copy(&url.replace("localhost", "db.invalid"), &[], &[]).fails().says("leave one out");

    let mut editor = Command::new(server.binary_directory().unwrap().join("mysql_config_editor"));
    editor.args([
        "set",
        "--login-path=prod",
        "--host=localhost",
        "--user",
        &address.user,
        "--socket",
        &socket,
    ]);
    assert!(home.enter(&mut editor).status().unwrap().success());
    let usual = |text: &str| {
        home.write(".my.cnf", &format!("[client]\npassword={}\n{text}", address.password))
    };
    usual("user=other");
    home.copy("mysql:///DB?login-path=prod", &[], &["--verify"]).succeeds().says(&socket);
    home.copy("mysql:///DB?login-path=typo", &[], &[])
        .fails()
        .says("no readable option file has that group");
    // A URL's own port is not the file's socket.
    usual(&format!("user={}\nsocket={socket}.other", address.user));
    home.copy(&format!("mysql://localhost:{}/DB", address.port), &[], &[]).succeeds();
}

#[test]
fn a_terminal_is_asked_for_a_password_that_is_nowhere_else() {
    let home = Home::new(DatabasePair::inserting());
    let user = User::create(&home.pair.source, "SELECT");
    let source = user
        .url(&home.pair.source)
        .replace(&format!(":{}", User::PASSWORD).replace('-', "%2D"), "")
        .replace(&format!(":{}", User::PASSWORD), "");
    let line = format!(
        "'{}' copy '{source}' '{}'",
        datax().get_program().display(),
        home.pair.target.url()
    );
    let mut terminal = Command::new("script");
    home.enter(&mut terminal).args(["--quiet", "--return", "--command", &line, "/dev/null"]);
    let mut child = terminal.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut shown = Vec::new();
    while !(shown.starts_with(b"Password for") && shown.ends_with(b"): ")) {
        let mut byte = [0];
        child.stdout.as_mut().unwrap().read_exact(&mut byte).unwrap();
        shown.extend(byte);
    }
    let mut keys = child.stdin.take().unwrap();
    writeln!(keys, "{}", User::PASSWORD).unwrap();
    assert!(child.wait_with_output().unwrap().status.success());
    assert_eq!(home.pair.at_target("SELECT * FROM t"), "1");
}

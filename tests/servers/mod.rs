//! Commands between whole servers, and merges of shards.

mod accounts;
mod copies;
mod following;
mod labels;
mod shards;

use datax_testdb::{Address, Flavour, Server};

use crate::follow::{Follower, logging_server};
use crate::support::{Outcome, datax, eventually};

const CATCH_UP: [&str; 2] = ["--follow", "--until-caught-up"];

/// The names sort against the order in which the objects need each other.
const ESTATE: &str = "CREATE DATABASE crm; CREATE DATABASE billing CHARSET latin1; CREATE DATABASE a_reports; CREATE DATABASE `odd.name`; \
    CREATE TABLE crm.customer (id INT PRIMARY KEY, email VARCHAR(40)); INSERT INTO crm.customer VALUES (1, 'a@x'), (2, 'b@x'), (3, 'c@x'); \
    CREATE TABLE billing.invoice (id INT AUTO_INCREMENT PRIMARY KEY, customer INT, at DATETIME DEFAULT '2020-01-01', \
        FOREIGN KEY (customer) REFERENCES crm.customer (id) ON DELETE CASCADE); \
    INSERT INTO billing.invoice (id, customer) VALUES (1, 1), (2, 2); \
    CREATE TABLE billing.customer (n INT); CREATE TABLE `odd.name`.`a.b` (n INT); INSERT INTO `odd.name`.`a.b` VALUES (7); \
    CREATE FUNCTION crm.twice(n INT) RETURNS INT DETERMINISTIC RETURN 2 * n; \
    CREATE VIEW crm.owing AS SELECT c.id FROM crm.customer c JOIN billing.invoice i ON i.customer = c.id; \
    CREATE VIEW a_reports.owing AS SELECT crm.twice(id) AS id FROM crm.owing; \
    CREATE TRIGGER crm.counted AFTER INSERT ON crm.customer FOR EACH ROW INSERT INTO billing.customer VALUES (NEW.id); \
    CREATE TRIGGER billing.counted BEFORE INSERT ON billing.invoice FOR EACH ROW SET NEW.at = '2021-01-01'";

/// Two servers that no other test uses.
struct Servers {
    source: Server,
    target: Server,
}

fn url(server: &Server) -> String {
    let Address { host, port, user, password } = &server.address;
    format!("mysql://{user}:{password}@{host}:{port}")
}

fn ask(server: &Server, sql: &str) -> String {
    server.connect().unwrap().value(sql).unwrap()
}

fn run(command: &str, urls: [&str; 2], flags: &[&str]) -> Outcome {
    datax().arg(command).args(urls).args(flags).output().unwrap().into()
}

impl Servers {
    fn new(setup: &str) -> Self {
        Self::of([Flavour::Mysql84; 2], &[], setup)
    }

    fn of([source, target]: [Flavour; 2], options: &[&str], setup: &str) -> Self {
        let servers = Self {
            source: logging_server(source, options),
            target: logging_server(target, &["--server-id=2"]),
        };
        servers.at_source(setup);
        servers
    }

    fn at_source(&self, sql: &str) -> String {
        ask(&self.source, sql)
    }

    fn at_target(&self, sql: &str) -> String {
        ask(&self.target, sql)
    }

    fn run(&self, command: &str, flags: &[&str]) -> Outcome {
        run(command, [&url(&self.source), &url(&self.target)], flags)
    }

    fn catch_up(&self, flags: &[&str]) -> Outcome {
        self.run("copy", &[&CATCH_UP, flags].concat())
    }

    fn follower(&self, flags: &[&str]) -> Follower {
        let follower = Follower::start(&url(&self.source), &url(&self.target), flags);
        eventually("the follower has a position", || {
            self.run("status", &[]).stdout.contains("repair: none")
        });
        follower
    }

    #[track_caller]
    fn assert_same(&self, query: &str) {
        assert_eq!(self.at_target(query), self.at_source(query), "{query}");
    }
}

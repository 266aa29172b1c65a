//! JDBC URLs. The host and database are logged, so a password parameter must never land there.
#![no_main]

libfuzzer_sys::fuzz_target!(|rest: &str| {
    if let Ok(url) = datax_mysql::JdbcUrl::parse(&format!("jdbc:mysql://{rest}password=\u{e000}")) {
        let logged = format!("{:?}{}", url.hosts, url.database.unwrap_or_default());
        assert!(!url.hosts.is_empty() && !logged.ends_with('\u{e000}'));
    }
});

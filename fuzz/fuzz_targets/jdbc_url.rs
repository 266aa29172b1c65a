//! JDBC URLs. The host and database are logged, so a password parameter must never land there.
#![no_main]

libfuzzer_sys::fuzz_target!(|rest: &str| {
    let logged = |password: char| {
        let url =
            datax_mysql_client::JdbcUrl::parse(&format!("jdbc:mysql://{rest}password={password}"))
                .ok()?;
        assert!(!url.hosts.is_empty());
        Some((url.hosts, url.database))
    };
    // Searching for one marker would also find the input's own copy of it.
    assert_eq!(logged('a'), logged('b'));
});

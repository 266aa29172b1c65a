//! The seed data of docker-compose.yml, and each job in `configs/`.

use std::path::Path;

use datax_testdb::example_job;

use crate::support::{DatabasePair, Job, Outcome, datax};

#[test]
fn every_example_runs_on_the_seed_data() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let read = |path: &Path| std::fs::read_to_string(root.join(path)).unwrap();
    let pair = DatabasePair::loading();
    pair.at_source(&format!(
        "SET @rows = 20000; {}{}",
        read("seed/orders.sql".as_ref()),
        read("seed/source.sql".as_ref())
    ));
    pair.at_target(&read("seed/target.sql".as_ref()));

    let (mut output, scratch) = (String::new(), tempfile::tempdir().unwrap());
    for entry in std::fs::read_dir(root.join("configs")).unwrap() {
        let job = example_job(&read(&entry.unwrap().path()), &pair.source, &pair.target).unwrap();
        let child =
            Job(serde_json::from_str(&job).unwrap()).start_with(datax().current_dir(&scratch));
        output += &Outcome::from(child).succeeds().never_says("WARN").text;
    }
    let exported =
        scratch.path().join("export").read_dir().unwrap().next().unwrap().unwrap().path();
    assert_eq!(std::fs::read_to_string(exported).unwrap().lines().count(), 1 + 20_000);
    for query in ["SELECT * FROM cities ORDER BY id", "SELECT * FROM orders ORDER BY id"] {
        assert!(pair.at_source(query) == pair.at_target(query), "{query}");
    }
    assert_eq!(
        pair.at_target("SELECT (SELECT COUNT(*) FROM orders), COUNT(*), MIN(YEAR(seen_at)), MAX(YEAR(seen_at)) FROM events"),
        "20000|100000|2024|2024"
    );
    assert!(
        output.contains("Scheduler starts [3] taskGroups.")
            && output.contains("1\tcfcd********65ef\t"),
        "{output}"
    );
}

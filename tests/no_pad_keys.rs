//! MariaDB sorts a CHAR key with its padding and compares it without, under a NO PAD collation.

use datax_testdb::{Fault, Flavour, Server};
use serde_json::json;

use crate::support::{Drill, LOAD_DATA, Scene};

/// In the index, `00001<TAB>a` comes before `00001`.
const KEYS: &str =
    "CONCAT(LPAD(n DIV 2, 5, '0'), IF(n % 2, CONCAT(CHAR(9), 'a'), '')), RPAD(n, 600, '.')";

#[test]
fn every_row_is_read_once_when_split_and_when_cut() {
    let server = Server::local(Flavour::MariaDb, &[]).unwrap();
    for collation in ["utf8mb4_nopad_bin", "utf8mb4_uca1400_nopad_ai_ci"] {
        let scene = Scene::new(&server, &server, LOAD_DATA);
        scene.at_source(&format!(
            "CREATE TABLE t (k CHAR(9) COLLATE {collation} PRIMARY KEY, v TEXT)"
        ));
        scene.fill(20_000, KEYS);
        scene.at_source("ANALYZE TABLE t");
        scene.copy(&[]).succeeds();
        scene.assert_same("*");

        let drill = Drill::over(scene).with(|job| {
            job.writer(json!({"preSql": ["truncate t"]}))
                .reader(json!({"splitPk": "k"}))
                .channels(3)
        });
        drill.job.run().counts(20_000, 0);
        drill.scene.assert_same("*");
        drill.fault_reader(Fault::Cut).command(&["--resume"]).counts(20_000, 0);
        drill.assert_exact();
    }
}

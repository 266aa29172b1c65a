//! Huge rows take turns, so that memory stays bounded.

use serde_json::json;
use wait4::Wait4;

use crate::support::Scene;

#[test]
fn forty_rows_of_20_mb_copy_in_under_256_mb() {
    let scenes = Scene::both();
    let unlogged = json!({"session": ["set sql_log_bin = 0"]});
    for (scene, reader) in scenes.iter().zip([json!({"splitPk": "id"}), json!({})]) {
        // The source makes the values as it reads, which spares the disk.
        scene.create_unlike("id INT PRIMARY KEY", "id INT PRIMARY KEY, v LONGBLOB");
        scene.fill(40, "n");
        let job = scene.job().channels(8).reader(reader).writer(unlogged.clone());
        let job =
            job.reader(json!({"column": ["id", "repeat(unhex(sha2(id, 256)), 655360 + 0 * id)"]}));
        let usage = job.start().wait4().unwrap();
        assert!(usage.status.success());
        let megabytes = usage.rusage.maxrss >> 20;
        assert!(megabytes < 256, "{}: {megabytes} MB", scene.path);
        let intact = "SELECT COUNT(*) FROM t WHERE v = REPEAT(UNHEX(SHA2(id, 256)), 655360)";
        assert_eq!(scene.at_target(intact), "40");
    }
}

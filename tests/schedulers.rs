//! The unpacked archive, called and read as schedulers do.
//!
//! `DATAX_TEST_PYTHONS` lists the interpreters to try, separated as in `PATH`.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::support::{DatabasePair, Outcome, datax};

fn unpack(directory: &Path) {
    let mut dist = Command::new(env!("CARGO"));
    // Those of this package would make cargo build xtask's dependencies again.
    for (name, _) in std::env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        dist.env_remove(name);
    }
    dist.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."));
    dist.args(["xtask", "dist", "--binary", env!("CARGO_BIN_EXE_datax-rs"), "--out"])
        .arg(directory);
    let archive = Outcome::from(dist.output().unwrap()).succeeds().stdout;
    Outcome::from(
        Command::new("tar").current_dir(directory).args(["-xzf", archive.trim()]).output().unwrap(),
    )
    .succeeds();
}

/// datax-web takes what follows the first colon of each labelled line.
fn datax_web_field<'a>(stdout: &'a str, label: &str) -> &'a str {
    let mut lines = stdout.lines().filter(|line| line.contains(label));
    let (line, again) = (lines.next().unwrap(), lines.next());
    assert_eq!(again, None);
    line.split_once(':').unwrap().1.trim()
}

#[test]
#[ignore = "needs Python"]
fn the_archive_serves_as_a_datax_home() {
    let directory = tempfile::tempdir().unwrap();
    unpack(directory.path());
    let pair = DatabasePair::loading();
    pair.create_unlike("id INT, day DATETIME", "id INT NOT NULL, day DATETIME");
    pair.fill(3000, "NULLIF(n, 2000), '2024-01-21' + INTERVAL n MINUTE");
    let job = pair.job().tolerant().writer(json!({"preSql": ["truncate t"]}));
    let write = |name: &str, job: crate::support::Job| {
        std::fs::write(directory.path().join(name), job.0.to_string()).unwrap()
    };

    let limited =
        json!({"core": {"transport": {"channel": {"speed": {"channel": 1, "record": 1000}}}}});
    let dolphin = job.clone().queries(&["select * from t where day < '${day}'"]).with("", limited);
    write(
        "12_34_job.json",
        dolphin.with("/job/setting", json!({"speed": {"channel": 1, "record": 1000}})),
    );
    let web = job.clone().reader(json!({"where": "day >= ${lastTime} and day < ${currentTime}"}));
    write(
        "jobTmp-5f2c.conf",
        web.with("/job/setting", json!({"speed": {"channel": 3, "byte": 1048576}})),
    );
    write("plan", job.queries(&["select sleep(600), now()"]));

    for python in
        std::env::split_paths(&std::env::var_os("DATAX_TEST_PYTHONS").unwrap_or("python3".into()))
    {
        let launch = |arguments: &[&str]| {
            let mut command = Command::new(&python);
            command.current_dir(&directory).arg("datax/bin/datax.py").args(arguments);
            command
        };
        let run = |arguments: &[&str]| Outcome::from(launch(arguments).output().unwrap());

        run(&["datax/job/job.json", "-m", "standalone", "--jobid", "7", "-d", "--loglevel=info"])
            .counts(100_000, 0)
            .says("jobId [7]");
        run(&["missing.json"]).fails();
        run(&["--nope", "datax/job/job.json"]).exits(2);
        let template = run(&["-r", "streamreader", "-w", "streamwriter"]).succeeds().stdout;
        std::fs::write(directory.path().join("template.json"), template).unwrap();
        run(&["template.json"]).counts(10, 0);
        run(&["-r", "mysqlreader", "-w", "mysqlwriter"]).succeeds().says("jdbcUrl");

        let variables = "-Dsystem.biz.date='20240121' -Dday='2024-01-21 08:00:00'";
        run(&["--jvm=-Xms1G -Xmx1G", "-p", variables, "12_34_job.json"])
            .counts(480, 0)
            .never_says("WARN");

        let options = r#"-j"-Xms2G -Xmx2G" -p"-DlastTime='2024-01-21 01:00:00' -DcurrentTime='2024-01-23 00:00:00'""#;
        let outcome = run(&[&options.replace(' ', "\" \""), "jobTmp-5f2c.conf"]).succeeds();
        assert_eq!(outcome.text, outcome.stdout, "standard error must stay empty");
        let field = |label| datax_web_field(&outcome.stdout, label);
        assert_eq!(
            (field("读出记录总数").parse(), field("读写失败总数").parse()),
            (Ok(2820), Ok(1))
        );
        assert!(
            field("任务启动时刻").len() == 19 && field("任务启动时刻") <= field("任务结束时刻")
        );
        assert!(
            field("任务总计耗时").ends_with('s')
                && field("任务平均流量").ends_with("B/s")
                && field("记录写入速度").ends_with("rec/s")
        );

        let mut child = launch(&["plan"]).stdout(Stdio::piped()).spawn().unwrap();
        assert!(
            BufReader::new(child.stdout.take().unwrap())
                .lines()
                .any(|line| line.unwrap().contains("is started"))
        );
        Command::new("kill").args(["-TERM", &child.id().to_string()]).status().unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(143));
    }
}

#[test]
fn only_dataxs_own_flags_are_abbreviated_and_no_command_ignores_a_flag() {
    let run = |line: &str| Outcome::from(datax().args(line.split(' ')).output().unwrap());
    for start in ["", "run "] {
        run(&format!(
            "{start}--r streamreader --writ streamwriter --log warn --jo 7 --m local --de"
        ))
        .succeeds();
        run(&format!("{start}job.json --resu")).exits(2).says("--resu");
    }
    for line in ["copy a b --cr", "copy a b -p x", "status a b --resume", "plan job.json --jvm x"] {
        run(line).exits(2).says("unexpected argument");
    }
    run("cluster prepare job.json --run-id 1 --json").exits(2).says("is for `cluster status`");
    run("--resume copy a b").exits(2).says("put the command first");
}

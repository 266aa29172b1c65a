//! Values arrive bit for bit, and both write paths convert alike.

use datax_testdb::Database;
use serde_json::json;

use crate::support::{DatabasePair, INSERTING, LOADING, numbers};

/// Each type with values at its edges, and how to show it exactly on any server.
const COLUMNS: &[(&str, &[&str], &str)] = &[
    ("TINYINT", &["-128", "127", "0", "1"], "@"),
    ("MEDIUMINT", &["-8388608", "8388607", "2024"], "@"),
    ("BIGINT", &["-9223372036854775808", "9223372036854775807", "1709210096123"], "@"),
    ("BIGINT UNSIGNED", &["18446744073709551615", "0", "5"], "@"),
    (
        "DECIMAL(65,30)",
        &["-99999999999999999999999999999999999.999999999999999999999999999999", "1e-30", "2.5"],
        "@",
    ),
    ("DECIMAL(5,1)", &["1.9", "-2.5", "0"], "@"),
    ("FLOAT", &["16777215", "3.402823466e38", "1.1", "1e-45"], "@ + 0e0"),
    ("DOUBLE", &["1.7976931348623157e308", "5e-324", "0.30000000000000004", "2.5"], "@"),
    ("DOUBLE(10,2)", &["1.5", "-0.07"], "@"),
    ("BIT(1)", &["0", "1"], "@ + 0"),
    ("BIT(64)", &["X'FFFFFFFFFFFFFFFF'", "X'5C4E'", "X'090A5C00'", "53", "0"], "HEX(@)"),
    ("YEAR", &["0", "1901", "2000", "2155"], "@ + 0"),
    ("DATE", &["'0001-01-01'", "'1582-10-10'", "'9999-12-31'"], "@"),
    (
        "DATETIME(6)",
        &["'1000-01-01 00:00:00.000001'", "'9999-12-31 23:59:59.999999'", "'2024-02-29 00:00:00'"],
        "@",
    ),
    ("TIMESTAMP(6) NULL", &["'1971-01-01 00:00:00.5'", "'2037-12-31 23:59:59.999999'"], "@"),
    (
        "TIME(6)",
        &["'-838:59:59'", "'838:59:59'", "'-00:00:00.000001'", "'12:34:56.789012'", "0"],
        "@",
    ),
    (
        "VARCHAR(40)",
        &[
            "''",
            "'NULL'",
            "X'5C4E'",
            "X'00090A0D1A22275C'",
            "'😀中 '",
            "'5'",
            "' 7'",
            "'2.5'",
            "'1e2'",
            "'12abc'",
            "'TRUE'",
            "'2024-02-29T01:02:03.25'",
            "'-25:00:00'",
            "'[1]'",
        ],
        "HEX(@)",
    ),
    ("CHAR(10) CHARACTER SET latin1", &["X'81E9FF'", "'a'", "'12'"], "HEX(@)"),
    ("VARCHAR(10) CHARACTER SET gbk", &["X'955C'", "X'A140'", "'3'"], "HEX(@)"),
    ("VARCHAR(10) CHARACTER SET utf16", &["'😀a'", "X'5C090A00'", "'42'", "''"], "HEX(@)"),
    ("TEXT CHARACTER SET utf8", &["'é中'", "'b'"], "HEX(@)"),
    ("ENUM('2','1','','a\\\\b')", &["1", "2", "3", "4"], "@ + 0"),
    ("SET('a','b','1')", &["''", "'a,1'"], "@ + 0"),
    ("JSON", &[r#"'{"a": [1, 2.5, "é😀\\n"]}'"#, "'null'", "'5'"], "HEX(CAST(@ AS CHAR))"),
    ("VARBINARY(30)", &["X'FF00095C0A'", "''", "X'5C4E'", "'7'"], "HEX(@)"),
    ("GEOMETRY", &["POINT(1e-300, 0.1)", "ST_GeomFromText('LINESTRING(0 0,1.5 -2)')"], "HEX(@)"),
];

#[test]
fn every_type_arrives_bit_for_bit() {
    let each = |form: &dyn Fn(usize) -> String| {
        (0..COLUMNS.len()).map(form).collect::<Vec<_>>().join(", ")
    };
    for pair in DatabasePair::both() {
        pair.create(&each(&|index| format!("c{index} {}", COLUMNS[index].0)));
        for row in 0..15 {
            pair.at_source(&format!(
                "INSERT INTO t VALUES ({})",
                each(&|index| COLUMNS[index].1.get(row).unwrap_or(&"NULL").to_string())
            ));
        }
        pair.job()
            .run()
            .counts(15, 0)
            .says(pair.path)
            .never_says("did not load cleanly")
            .never_says("WARN");
        pair.assert_same(&each(&|index| COLUMNS[index].2.replace('@', &format!("c{index}"))));
        pair.job().command(&["verify"]).succeeds().says("all 15 rows");
    }
}

/// Creates a table `t{index}` for each type, with each of its values `times` times.
fn table_for_each_type(database: &Database, times: usize, shift: usize) {
    for (index, (kind, values, _)) in COLUMNS.iter().enumerate() {
        let values = [values, &["NULL"][..]].concat();
        let row = |id: usize| format!("({id}, {})", values[(id + shift) % values.len()]);
        let rows = Vec::from_iter((0..values.len() * times).map(row)).join(",");
        let create = format!(
            "CREATE TABLE t{index} (id INT PRIMARY KEY, v {kind}) COLLATE utf8mb4_general_ci"
        );
        database.run(&format!("{create}; INSERT INTO t{index} VALUES {rows}")).unwrap();
    }
}

fn assert_same_values(pair: &DatabasePair) {
    for (index, (kind, _, shown)) in COLUMNS.iter().enumerate() {
        let query = format!("SELECT id, {} FROM t{index} ORDER BY id", shown.replace('@', "v"));
        let rows = |database: &Database| database.connect().unwrap().rows(&query).unwrap();
        assert_eq!(rows(&pair.target), rows(&pair.source), "{kind}");
    }
}

#[test]
fn every_type_arrives_bit_for_bit_in_many_small_tables_whatever_the_mode() {
    let pair = DatabasePair::inserting();
    table_for_each_type(&pair.source, 1, 0);
    let tables = json!({"table": Vec::from_iter((0..COLUMNS.len()).map(|at| format!("t{at}")))});
    for mode in ["", ",NO_BACKSLASH_ESCAPES,ANSI_QUOTES"] {
        pair.copy(&["--schema-only", "--if-exists", "recreate"]).succeeds();
        let session = json!({"session": [format!("set sql_mode = 'STRICT_ALL_TABLES{mode}'")]});
        let job = pair.job().reading(tables.clone()).writing(tables.clone()).writer(session);
        job.run().succeeds().never_says("WARN");
        assert_same_values(&pair);
    }
}

#[test]
fn every_type_is_repaired_bit_for_bit_in_bulk() {
    let pair = DatabasePair::inserting();
    table_for_each_type(&pair.source, 40, 0);
    table_for_each_type(&pair.target, 40, 1);
    pair.verify(&["--repair"]).succeeds().says("Repaired t7: 0 rows inserted, 200 updated");
    assert_same_values(&pair);
}

#[test]
fn verify_tells_apart_any_two_values_of_a_type() {
    let pair = DatabasePair::loading();
    table_for_each_type(&pair.source, 1, 0);
    table_for_each_type(&pair.target, 1, 1);
    let tables = Vec::from_iter((0..COLUMNS.len()).map(|index| format!("t{index}")));
    let rows = Vec::from_iter(COLUMNS.iter().map(|(_, values, _)| values.len() + 1));
    let tables_key = json!({"table": tables});
    let mut outcome =
        pair.job().reading(tables_key.clone()).writing(tables_key).command(&["verify"]).fails();
    for (table, rows) in tables.iter().zip(rows) {
        outcome = outcome.says(&format!(
            "{table} differs from what the job would copy: 0 rows missing, 0 extra, {rows} changed"
        ));
    }
}

/// Every value goes, in a batch of its own, into every type.
#[test]
fn both_paths_convert_between_types_alike() {
    let pair = DatabasePair::loading();
    let (mut queries, mut id) = (Vec::new(), 0);
    for (index, (kind, values, _)) in COLUMNS.iter().enumerate() {
        pair.at_source(&format!("CREATE TABLE s{index} (id INT, v {kind})"));
        for value in *values {
            id += 1;
            pair.at_source(&format!("INSERT INTO s{index} VALUES ({id}, {value})"));
            queries.push(format!("select * from s{index} where id = {id}"));
        }
    }
    let mut differences = Vec::new();
    for (kind, _, shown) in COLUMNS {
        let stored = |allow_load: bool| {
            // A table for each task, so that one refused value does not turn the next from LOAD DATA.
            pair.at_target(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (id INT, v {kind})"));
            let url = format!("{}&allowLoadLocalInfile={allow_load}", pair.target.jdbc_url());
            pair.job()
                .tolerant()
                .queries(&queries)
                .writing(json!({"jdbcUrl": url, "table": vec!["t"; queries.len()]}))
                .run()
                .succeeds();
            pair.at_target(&format!("SELECT id, {} FROM t ORDER BY id", shown.replace('@', "v")))
        };
        let (loaded, inserted) = (stored(true), stored(false));
        let only_in = |one: &str, other: &str| {
            one.lines()
                .filter(|line| !other.lines().any(|twin| twin == *line))
                .map(str::to_owned)
                .collect::<Vec<_>>()
        };
        if loaded != inserted {
            differences.push(format!(
                "{kind}: loaded {:?}, inserted {:?}",
                only_in(&loaded, &inserted),
                only_in(&inserted, &loaded)
            ));
        }
        assert!(!loaded.is_empty(), "nothing converts to {kind}");
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn conversions_give_the_exact_value_or_a_dirty_record() {
    let cases = [
        (
            "VARCHAR(40)",
            "'2024-02-29T01:02:03.25'",
            "DATETIME(6)",
            "v",
            "2024-02-29 01:02:03.250000",
        ),
        ("VARCHAR(40)", "'2024-2-9 1:02'", "DATETIME", "v", "2024-02-09 01:02:00"),
        ("VARCHAR(40)", "'2024-02-29 soon'", "DATE", "v", ""),
        ("VARCHAR(40)", "'-25:00:00.5'", "TIME(1)", "v", "-25:00:00.5"),
        ("VARCHAR(40)", "'5'", "BIT(8)", "v + 0", ""),
        ("VARCHAR(40)", "'True'", "BIT(1)", "v + 0", "1"),
        ("VARCHAR(40)", "''", "TINYINT", "v", ""),
        ("VARCHAR(40)", "'😀'", "VARCHAR(9) CHARACTER SET latin1", "v", ""),
        ("VARCHAR(40)", "'é€'", "VARCHAR(9) CHARACTER SET latin1", "HEX(v)", "E980"),
        ("VARCHAR(9) CHARACTER SET gbk", "'中'", "BLOB", "HEX(v)", "E4B8AD"),
        ("VARCHAR(9) CHARACTER SET cp1250", "X'228122'", "JSON", "HEX(JSON_UNQUOTE(v))", "C281"),
        ("BLOB", "X'C328'", "TEXT", "v", ""),
        ("TIME", "'-100:00:01'", "VARCHAR(20)", "v", "-100:00:01"),
        ("DATETIME(6)", "'2024-02-29 23:59:59.9'", "DATE", "v", "2024-02-29"),
        ("BIGINT", "1709210096123", "DATETIME(3)", "v", "2024-02-29 20:34:56.123"),
        ("INT", "5", "BIT(8)", "v + 0", "5"),
        ("INT", "5", "BIT(1)", "v + 0", "1"),
        ("BIT(16)", "300", "INT", "v", "300"),
        ("DECIMAL(5,1)", "1.9", "TINYINT", "v", "1"),
        ("DOUBLE(10,2)", "1.5", "VARCHAR(20)", "v", "1.50"),
        ("FLOAT", "16777215", "VARCHAR(20)", "v", "16777215"),
        ("FLOAT", "1.1", "DOUBLE", "v", "1.100000023841858"),
    ];
    for pair in DatabasePair::both() {
        // MariaDB's JSON is a text column, where the server refuses a byte that it cannot map.
        let json_is_text = pair.at_target("SELECT VERSION()").contains("MariaDB");
        for (from, value, to, shown, expected) in cases {
            let expected = if to == "JSON" && json_is_text { "" } else { expected };
            pair.create_unlike(&format!("v {from}"), &format!("v {to}"));
            pair.at_source(&format!("INSERT INTO t VALUES ({value})"));
            pair.job().tolerant().run().counts(1, usize::from(expected.is_empty()));
            assert_eq!(
                pair.at_target(&format!("SELECT {shown} FROM t")),
                expected,
                "{value} from {from} to {to}"
            );
            pair.at_source("DROP TABLE t");
            pair.at_target("DROP TABLE t");
        }
    }
}

#[test]
fn a_double_becomes_the_text_that_the_server_prints() {
    let pair = DatabasePair::loading();
    pair.create_unlike("v DOUBLE", "v VARCHAR(60)");
    pair.fill(400, "ELT(1 + n % 4, 1, -1.5, 123456789, 1 + RAND(n)) * POW(10, n DIV 4 - 50)");
    pair.job().run().counts(400, 0);
    pair.assert_same("v");
}

#[test]
fn text_keeps_its_bytes_in_every_charset() {
    let listed = |server: &datax_testdb::Server| {
        server
            .connect()
            .unwrap()
            .value("SELECT CHARACTER_SET_NAME FROM information_schema.CHARACTER_SETS")
            .unwrap()
    };
    let (one, other) = (listed(&LOADING), listed(&INSERTING));
    let charsets: Vec<_> =
        one.lines().filter(|name| other.lines().any(|twin| twin == *name)).collect();
    let each = |form: &str| {
        charsets.iter().map(|name| form.replace('@', name)).collect::<Vec<_>>().join(", ")
    };
    for pair in DatabasePair::both() {
        pair.create(&each("c_@ VARCHAR(4) CHARACTER SET @"));
        // Every byte, and a spread of byte pairs, wherever the charset takes them.
        let bytes = "IF(n < 256, CHAR(n), CHAR(128 + n % 128, n * 7 DIV 128 % 256))";
        let values = each(&format!("CONVERT({bytes} USING @)"));
        pair.at_source(&format!(
            "SET sql_mode = ''; INSERT INTO t SELECT {values} FROM {}",
            numbers(5000)
        ));
        // Some servers let a lenient session store what is no character at all.
        pair.at_source("UPDATE t SET c_utf32 = NULL WHERE HEX(c_utf32) REGEXP '^0000D[89A-F]'");
        pair.at_source("UPDATE t SET c_ascii = NULL WHERE HEX(c_ascii) REGEXP '^(..)*[89A-F]'");
        pair.job().run().counts(5000, 0).says(pair.path).never_says("did not load cleanly");
        pair.assert_same(&each("HEX(c_@)"));
    }
}

#[test]
fn values_past_sixteen_megabytes_arrive() {
    for pair in DatabasePair::both() {
        pair.create("v LONGBLOB, id INT, note TEXT");
        pair.fill(
            4,
            "REPEAT(X'FE5C0A00', ELT(n + 1, 1, 5000000, 4194303, 0)), n, IF(n = 1, '', 'é')",
        );
        pair.job().run().counts(4, 0).says(pair.path);
        pair.assert_same("id, LENGTH(v), CRC32(v), note");
    }
}

#[test]
fn a_bit_expression_is_exact_or_refused() {
    let pair = DatabasePair::loading();
    pair.create_unlike("flag BIT(1), wide BIT(8)", "flag INT, wide INT");
    pair.fill(2, "n, 200 + n");
    pair.job()
        .reader(json!({"column": ["ifnull(flag, flag)", "coalesce(wide)"]}))
        .run()
        .counts(2, 0);
    pair.assert_same("flag + 0, wide + 0");
    // The byte of the digit 5 is also the bits of 53.
    pair.fill(1, "0, 5");
    pair.job().reader(json!({"column": ["flag", "coalesce(wide)"]})).run().fails().says("add + 0");
}

#[test]
fn mandatory_encoding_relabels_text_and_keeps_null() {
    for pair in DatabasePair::both() {
        pair.create_unlike("v VARCHAR(9) CHARACTER SET latin1", "v VARCHAR(9)");
        pair.at_source("INSERT INTO t VALUES (X'D6D0CEC4'), (NULL), (X'D6')");
        pair.job().reader(json!({"mandatoryEncoding": "GBK"})).tolerant().run().counts(3, 1);
        assert_eq!(pair.at_target("SELECT v FROM t ORDER BY v"), "NULL\n中文");
    }
}

#[test]
fn zero_and_partial_dates_follow_the_targets_mode() {
    for pair in DatabasePair::both() {
        pair.create("id INT, free DATE, required DATETIME NOT NULL");
        pair.at_source("SET sql_mode = ''; INSERT INTO t VALUES (1, 0, '2024-01-01'), (2, NULL, 0), (3, '2024-03-00', '2024-00-00')");
        let job = pair.job().tolerant().writer(json!({"preSql": ["delete from t"]}));
        job.clone()
            .writer(json!({"session": ["set sql_mode = 'STRICT_ALL_TABLES'"]}))
            .run()
            .counts(3, 0);
        pair.assert_same("*");
        job.writer(json!({"session": ["set sql_mode = 'TRADITIONAL'"]}))
            .run()
            .counts(3, 2)
            .says("Zero dates in free are written as NULL");
        assert_eq!(pair.at_target("SELECT * FROM t"), "1|NULL|2024-01-01 00:00:00");
    }
}

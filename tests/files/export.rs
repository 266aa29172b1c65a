//! MySQL into text files.

use serde_json::json;

use super::{AWKWARD_COLUMNS, Files, by_index};

#[test]
fn csv_comes_back_exactly() {
    let files = Files::awkward();
    let column = by_index("long string double double double date date bytes string long");
    for keys in [
        json!({"nullFormat": "null"}),
        json!({"nullFormat": "", "compress": "gzip"}),
        json!({"nullFormat": "\\N", "compress": "bzip2", "fieldDelimiter": "¦"}),
    ] {
        let shared = json!({"byteEncoding": "base64", "fileFormat": "csv"});
        files.export(keys.clone()).writer(shared.clone()).run().counts(6, 0).never_says("WARN");
        files.load(keys).reader(shared).reader(json!({"column": column})).run().counts(6, 0);
        files.pair.assert_same(AWKWARD_COLUMNS);
        files.pair.at_target("DELETE FROM t");
    }
    files
        .export(json!({"fileFormat": "csv"}))
        .tolerant()
        .run()
        .counts(6, 2)
        .says("set byteEncoding to base64");
}

#[test]
fn sql_statements_come_back_exactly() {
    let files = Files::awkward();
    let header: Vec<_> =
        AWKWARD_COLUMNS.split(", ").map(|column| column.split(' ').next()).collect();
    files.export(json!({"fileFormat": "sql", "table": "t", "quoteChar": "`", "header": header, "commitSize": 4})).run().counts(6, 0);
    assert_eq!(files.text().matches("\ncommit;\n").count(), 2);
    files.pair.at_target(&files.text());
    files.pair.assert_same(AWKWARD_COLUMNS);
}

#[test]
fn text_is_written_byte_for_byte_and_what_it_cannot_hold_is_dirty() {
    let files = Files::with_table("id INT, v TEXT, at DATETIME(3)");
    files.pair.at_source(r"INSERT INTO t VALUES (-1, '=1+1', '2024-01-02 03:04:05.670'), (2, 'a,b', '2024-01-02'), (3, 'c\nd', NULL), (4, 'null', NULL)");
    for keys in
        [json!({}), json!({"fileFormat": "csv", "csvWriterConfig": {"useTextQualifier": false}})]
    {
        let job = files.export(json!({"header": ["id", "v", "at"]})).writer(keys).tolerant();
        job.run()
            .counts(4, 3)
            .says("column v: the value holds the delimiter")
            .says("would be read as NULL");
        assert_eq!(files.text(), "id,v,at\n-1,=1+1,2024-01-02 03:04:05.670000\n");
    }
    files
        .export(json!({"header": ["id", "v,w", "at"]}))
        .run()
        .fails()
        .says("header: has a name with");
    let keys = json!({"fileFormat": "csv", "escapeFormulas": true, "dateFormat": "yyyy/MM/dd", "lineDelimiter": "\r\n"});
    files.export(keys).run().counts(4, 0).says("1 row has a time of day");
    assert_eq!(
        files.text(),
        "-1,'=1+1,2024/01/02\r\n2,\"a,b\",2024/01/02\r\n3,\"c\nd\",null\r\n4,\"null\",null\r\n"
    );
}

#[test]
fn a_character_that_the_encoding_lacks_is_dirty() {
    let files = Files::with_table("v TEXT");
    files.pair.at_source("INSERT INTO t VALUES ('汉'), ('😀')");
    files
        .export(json!({"encoding": "GBK"}))
        .tolerant()
        .run()
        .counts(2, 1)
        .says("cannot be encoded in GBK");
    assert_eq!(files.bytes(), b"\xba\xba\n");
    files
        .export(json!({}))
        .command(&["--resume"])
        .fails()
        .says("txtfilewriter cannot keep a ledger");
}

#[test]
fn a_long_delimiter_makes_dirty_only_the_rows_that_would_split() {
    let files = Files::with_table("a TEXT, b TEXT");
    files.pair.at_source(r"INSERT INTO t VALUES ('|a', 'b|'), ('c|', 'd'), ('e|@', 'f'), ('g\rh', 'i'), ('j', 'k||@|')");
    for (keys, dirty, text) in [
        (json!({"fieldDelimiter": "||"}), 3, "|a||b|\ne|@||f\n"),
        (json!({"fieldDelimiter": "|@|"}), 3, "|a|@|b|\nc||@|d\n"),
        (json!({"fieldDelimiter": "@", "lineDelimiter": ";"}), 2, "|a@b|;c|@d;g\rh@i;"),
    ] {
        files.export(keys).tolerant().run().counts(5, dirty);
        assert_eq!(files.text(), text);
    }
}

#[test]
fn a_dirty_row_without_a_limit_leaves_the_old_files() {
    let files = Files::with_table("v TEXT");
    files.pair.at_source("INSERT INTO t VALUES ('old')");
    let job = files.export(json!({})).without_error_limit();
    job.run().counts(1, 0);
    files.pair.at_source("INSERT INTO t VALUES ('new'), ('a,b')");
    job.run().fails().says("errorLimit");
    assert_eq!(files.text(), "old\n");
    assert_eq!(super::names_in(files.root.path()), ["data"]);
}

#[test]
fn a_character_that_is_encoded_with_the_delimiter_is_dirty_or_quoted() {
    let files = Files::with_table("id INT, v TEXT");
    files.pair.at_source("INSERT INTO t VALUES (1, '億'), (2, '中')");
    let job = files.export(json!({"encoding": "GBK", "fieldDelimiter": "|"}));
    let failed = job.clone().without_error_limit().run().fails().never_says("Moved");
    failed.says("Did not publish").says("write CSV or choose another delimiter");
    job.clone().tolerant().run().counts(2, 1);
    assert_eq!(files.bytes(), b"2|\xd6\xd0\n");
    job.writer(json!({"fileFormat": "csv"})).run().counts(2, 0);
    assert_eq!(files.bytes(), b"1|\"\x83|\"\n2|\xd6\xd0\n");
}

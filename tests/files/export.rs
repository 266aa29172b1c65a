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
fn text_is_written_byte_for_byte_and_what_it_cannot_hold_is_counted() {
    let files = Files::with_table("id INT, v TEXT, at DATETIME(3)");
    files.pair.at_source(r"INSERT INTO t VALUES (-1, '=1+1', '2024-01-02 03:04:05.670'), (2, 'a,b', '2024-01-02'), (3, 'c\nd', NULL), (4, 'null', NULL)");
    files
        .export(json!({"header": ["id", "v", "at"]}))
        .run()
        .counts(4, 0)
        .says("2 rows have a delimiter or a line break")
        .says("1 row has a value that readers cannot tell from NULL");
    assert_eq!(
        files.text(),
        "id,v,at\n-1,=1+1,2024-01-02 03:04:05.670000\n2,a,b,2024-01-02 00:00:00\n3,c\nd,null\n4,null,null\n"
    );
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

//! The binary log's events, and the rows in them. No bytes may panic, hang or exhaust memory, and no
//! value may become more than one literal.
#![no_main]

use datax_binlog::{Event, Framing, Layout, RawEvent, RowChange, logged_charset};
use datax_mysql_client::sql::{Form, Sql, literal};
use datax_mysql_client::{LogPosition, TableColumn};

/// Declared types, each with the type code and the details by which a table map describes it.
const TYPES: [(&str, u8, &[u8]); 25] = [
    ("tinyint", 1, &[]),
    ("mediumint unsigned", 9, &[]),
    ("bigint", 8, &[]),
    ("float", 4, &[4]),
    ("double", 5, &[8]),
    ("decimal(65,30)", 246, &[65, 30]),
    ("decimal(5,0)", 246, &[5, 0]),
    ("bit(9)", 16, &[1, 1]),
    ("year", 13, &[]),
    ("date", 10, &[]),
    ("time(3)", 19, &[3]),
    ("time(6)", 19, &[6]),
    ("datetime(6)", 18, &[6]),
    ("timestamp(1)", 17, &[1]),
    ("time(2)", 11, &[]),
    ("datetime(6)", 12, &[]),
    ("timestamp(3)", 7, &[]),
    ("time", 11, &[]),
    ("datetime", 12, &[]),
    ("timestamp", 7, &[]),
    ("enum('a')", 254, &[247, 1]),
    ("binary(4)", 254, &[254, 4]),
    ("varbinary(300)", 15, &[44, 1]),
    ("json", 245, &[1]),
    ("json", 245, &[4]),
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // Three bytes choose the columns of a sound table, so that rows get past the check of their types.
    let Some((&[a, b, c], mut rest)) = input.split_first_chunk() else { return };
    let types = [a, b, c].map(|byte| TYPES[usize::from(byte) % TYPES.len()]);
    let columns = types.map(|(declared, ..)| TableColumn::declared_as(declared));
    let layout = Layout { columns: columns.to_vec(), hidden_hashes: 0 }.into();
    let details = types.map(|(.., details)| details).concat();
    let codes = types.map(|(_, code, _)| code);
    let map = [&[0; 12][..], &[3], &codes, &[details.len() as u8], &details].concat();

    let start = LogPosition::new(String::new(), 4).into();
    let mut framing = Framing::new(start, a & 128 == 0, Default::default(), Box::new(|_| true));
    let mut events = Vec::new();
    for (code, data) in [(15, &[][..]), (34, &[0; 42]), (19, &map)] {
        assert!(framing.take(RawEvent { code, data, ..RawEvent::default() }, &mut events).is_ok());
    }
    while let Some((&[code, flags, end, length], after)) = rest.split_first_chunk() {
        let data;
        (data, rest) = after.split_at(after.len().min(usize::from(length) * 2));
        let raw =
            RawEvent { code, flags: flags.into(), end: end.into(), data, ..RawEvent::default() };
        if framing.take(raw, &mut events).is_err() {
            break;
        }
    }
    for event in events {
        let Event::Rows(mut rows) = event else { continue };
        for row in rows.take_changes(&layout).unwrap_or_default().iter().flat_map(RowChange::rows) {
            assert_eq!(row.values().count(), columns.len());
            for (value, column) in row.values().zip(&columns) {
                let sql = literal(value, Form::of_target(&column.kind, logged_charset(column)));
                let tokens = Sql::parse(format!("{sql} end").as_bytes());
                assert!(tokens.0.last().is_some_and(|last| last.is("end")), "{sql}");
                assert!(!tokens.has(&[";"]) && !tokens.has(&[","]), "{sql}");
            }
        }
    }
});

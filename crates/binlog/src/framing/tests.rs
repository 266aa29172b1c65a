use super::*;

const GTID: (u8, &[u8]) = (ANONYMOUS_GTID, &[0; 42]);
const COMMIT: (u8, &[u8]) = (XID, &[0; 8]);
/// Table 1 is `shop.t`, with one INT column.
const MAP: (u8, &[u8]) = (TABLE_MAP, b"\x01\0\0\0\0\0\0\0\x04shop\0\x01t\0\x01\x03\0\0");
const INSERT: (u8, &[u8]) = (23, b"\x01\0\0\0\0\0\0\0\x01\x01\0\x07\0\0\0");

fn query(text: &str) -> Vec<u8> {
    [&[0; 14][..], text.as_bytes()].concat()
}

/// Each event takes 100 bytes, after a description that ends at 100.
fn read(
    start: Checkpoint,
    wanted: &'static str,
    events: &[(u8, &[u8])],
) -> Result<String, Obstacle> {
    let is_wanted = Box::new(move |name: &str| name == wanted);
    let (mut framing, mut out) = (Framing::new(start, true, Arc::default(), is_wanted), Vec::new());
    for (&(code, data), number) in [(FORMAT_DESCRIPTION, &[][..])].iter().chain(events).zip(1..) {
        let raw = RawEvent {
            code,
            data,
            end: if code == ROTATE { 0 } else { 100 * number },
            size: 100,
            checksum: number,
            ..RawEvent::default()
        };
        framing.take(raw, &mut out)?;
    }
    let word = |event: &Event| match event {
        Event::Rows(rows) => format!("rows:{}", rows.table().table),
        Event::Statement(statement) => String::from_utf8_lossy(&statement.text).into_owned(),
        Event::Undone => "undone".to_owned(),
        Event::Crash { is_torn } => format!("crash:{is_torn}"),
        Event::XaBegun => "xa".to_owned(),
        Event::XaPrepared { xid } => format!("prepared:{xid}"),
        Event::XaEnded { xid, is_committed, .. } => format!("ended:{xid}:{is_committed}"),
        Event::Boundary(at) => at.position.offset().to_string(),
    };
    Ok(Vec::from_iter(out.iter().map(word)).join(" "))
}

fn start() -> Checkpoint {
    LogPosition::new("log.000001".to_owned(), 4).into()
}

#[test]
fn a_position_moves_only_between_transactions() {
    let (begin, ddl) = (query("BEGIN"), query("TRUNCATE t"));
    let events = [GTID, (QUERY, &begin), MAP, INSERT, COMMIT, GTID, (QUERY, &ddl)];
    assert_eq!(read(start(), "shop", &events).unwrap(), "4 rows:t 600 TRUNCATE t 800");
    assert_eq!(read(start(), "other", &events).unwrap(), "4 600 TRUNCATE t 800");
}

#[test]
fn the_rows_of_an_xa_transaction_wait_for_its_end() {
    let [begin, end, rollback] = ["XA START X'61'", "XA END X'61'", "XA ROLLBACK X'61'"].map(query);
    let events = [
        GTID,
        (QUERY, &begin),
        MAP,
        INSERT,
        (QUERY, &end),
        (XA_PREPARE, &[0]),
        GTID,
        (QUERY, &rollback),
    ];
    let expected = "4 xa rows:t prepared:x'61' 700 ended:x'61':false 900";
    assert_eq!(read(start(), "shop", &events).unwrap(), expected);
}

#[test]
fn a_log_that_may_hide_a_change_is_refused() {
    for (events, cause) in [
        (&[GTID, GTID][..], "a transaction has no end"),
        (&[GTID, INSERT], "an event of type 23 is not understood"),
        (&[(200, &[][..])], "an event of type 200 is not understood"),
        (&[(INCIDENT, &[][..])], "the source reports that it could not log some changes"),
    ] {
        assert_eq!(read(start(), "shop", events), Err(Obstacle::Unreadable(cause.to_owned())));
    }
}

#[test]
fn a_checkpoint_is_recognised_only_in_its_own_history() {
    let resume = |file_time, checksum| {
        let position = LogPosition::new("log.000001".to_owned(), 200);
        let at = Checkpoint {
            position,
            file_time: Some(file_time),
            last_event: Some((100, checksum)),
            ..start()
        };
        read(at, "shop", &[COMMIT, GTID, COMMIT])
    };
    assert_eq!(resume(0, 2).unwrap(), "400");
    assert_eq!(
        [resume(1, 2), resume(0, 3)],
        [Err(Obstacle::OtherHistory), Err(Obstacle::OtherHistory)]
    );
}

#[test]
fn a_file_that_ends_unannounced_is_a_crash() {
    let (next, begin) = ((ROTATE, &b"\x04\0\0\0\0\0\0\0log.000002"[..]), query("BEGIN"));
    for (events, expected) in [
        (&[(STOP, &[][..]), next][..], "4 200"),
        (&[GTID, COMMIT, next], "4 300 crash:false"),
        (&[GTID, (QUERY, &begin), MAP, INSERT, next], "4 rows:t crash:true"),
    ] {
        assert_eq!(read(start(), "shop", events).unwrap(), expected);
    }
}

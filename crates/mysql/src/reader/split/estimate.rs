//! Bounds for an indexed integer key, from the optimiser's row estimates. No row is read, so it
//! costs the same on any table.
//!
//! The key's span is cut into pieces, and each piece that holds too many rows is cut again. Runs
//! of neighbouring pieces then make the ranges.

use datax_mysql_client::Connection;
use datax_mysql_client::sql::{Sql, column_name};
use mysql_async::Row;

use super::key::Key;

/// A piece may hold this fraction of a range's rows.
const PIECES_PER_RANGE: u64 = 2;
const MIN_CUTS: i128 = 8;
/// Enough to narrow 64 bits down to one value.
const MAX_ROUNDS: usize = 24;
const MAX_PIECES: usize = 50_000;
const PIECES_PER_QUERY: usize = 100;
/// Below this a sample is as cheap, and more even.
const MIN_ROWS: u64 = 20_000;

/// The keys from `start` up to, but not including, `end`.
#[derive(Clone, Copy)]
struct Piece {
    start: i128,
    end: i128,
    rows: u64,
}

/// The estimates ignore `where`, so it may do no more than narrow the key's span.
pub fn suits(key: &Key<'_>) -> bool {
    let filter = Sql::scan(key.query.filter.as_deref().unwrap_or_default());
    let name = column_name(&key.sql).to_lowercase();
    filter.0.iter().all(|token| {
        token.name().to_lowercase() == name
            || token.is_any(&["AND", "BETWEEN", "(", ")", "<", ">", "=", "-", "+", "."])
            || token.name().bytes().all(|byte| byte.is_ascii_digit())
    })
}

/// `None` if no index serves the key, or the server gives no estimates.
pub async fn bounds(
    conn: &mut Connection,
    key: &Key<'_>,
    (min, max): (i128, i128),
    ranges: usize,
) -> Option<Vec<String>> {
    let whole = Piece { start: min, end: max + 1, rows: 0 };
    let mut pieces =
        estimate(conn, key, cut(whole, (ranges as i128 * 3).max(MIN_CUTS)).collect()).await?;
    for _ in 0..MAX_ROUNDS {
        let total: u64 = pieces.iter().map(|piece| piece.rows).sum();
        if total < MIN_ROWS || pieces.len() > MAX_PIECES {
            return None;
        }
        let limit = total / ranges as u64 / PIECES_PER_RANGE;
        let heavy: Vec<_> = pieces
            .extract_if(.., |piece| piece.rows > limit && piece.end - piece.start > 1)
            .collect();
        if heavy.is_empty() {
            break;
        }
        let finer = heavy.into_iter().flat_map(|piece| cut(piece, MIN_CUTS));
        pieces.extend(estimate(conn, key, finer.collect()).await?);
    }
    pieces.sort_by_key(|piece| piece.start);
    Some(quantiles(&pieces, ranges).iter().map(i128::to_string).collect())
}

fn cut(piece: Piece, parts: i128) -> impl Iterator<Item = Piece> {
    let parts = parts.min(piece.end - piece.start);
    let edge = move |index| piece.start + (piece.end - piece.start) * index / parts;
    (0..parts).map(move |index| Piece { start: edge(index), end: edge(index + 1), rows: 0 })
}

async fn estimate(
    conn: &mut Connection,
    key: &Key<'_>,
    mut pieces: Vec<Piece>,
) -> Option<Vec<Piece>> {
    for chunk in pieces.chunks_mut(PIECES_PER_QUERY) {
        // The job's `where` is left out, as it could lead the optimiser to another index.
        let select = |piece: &Piece| {
            format!(
                "SELECT {0} FROM {1} WHERE {0} BETWEEN {2} AND {3}",
                key.sql,
                key.query.table,
                piece.start,
                piece.end - 1
            )
        };
        let union = chunk.iter().map(select).collect::<Vec<_>>().join(" UNION ALL ");
        let plan: Vec<Row> =
            conn.rows(&format!("EXPLAIN FORMAT=TRADITIONAL {union}")).await.ok()?;
        if plan.len() != chunk.len() {
            return None;
        }
        for (piece, step) in chunk.iter_mut().zip(plan) {
            // No access type means that the optimiser knows the piece to be empty.
            piece.rows = match step.get_opt::<Option<String>, _>("type")?.ok()?.as_deref() {
                None => 0,
                Some("range" | "ref" | "const") => step.get_opt("rows")?.ok()?,
                Some(_) => return None,
            };
        }
    }
    Some(pieces)
}

/// Takes the keys to be spread evenly within each piece.
fn quantiles(pieces: &[Piece], ranges: usize) -> Vec<i128> {
    let total: u64 = pieces.iter().map(|piece| piece.rows).sum();
    let (mut bounds, mut before) = (Vec::new(), 0);
    let mut wanted = (1..ranges as u64).map(|index| total * index / ranges as u64).peekable();
    for piece in pieces {
        while let Some(rows) = wanted.next_if(|&rows| rows < before + piece.rows) {
            bounds.push(
                piece.start
                    + (piece.end - piece.start) * i128::from(rows - before)
                        / i128::from(piece.rows),
            );
        }
        before += piece.rows;
    }
    bounds
}

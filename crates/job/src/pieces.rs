//! Divides a job's text into strings, comments and what lies between them.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Piece {
    /// A string literal, with its quotes.
    String,
    Comment,
    Other,
}

/// Together, the pieces are the whole `text`.
pub fn pieces(mut text: &str) -> impl Iterator<Item = (Piece, &str)> {
    std::iter::from_fn(move || {
        let (kind, length) = match text.as_bytes() {
            [] => return None,
            [b'#', ..] | [b'/', b'/', ..] => (Piece::Comment, text.find('\n')),
            [b'/', b'*', ..] => (Piece::Comment, text[2..].find("*/").map(|end| end + 4)),
            [b'/', ..] => (Piece::Other, Some(1)),
            [quote @ (b'"' | b'\''), body @ ..] => {
                (Piece::String, closing_quote(body, *quote).map(|end| end + 2))
            }
            _ => (Piece::Other, text.find(['"', '\'', '/', '#'])),
        };
        let piece;
        (piece, text) = text.split_at(length.unwrap_or(text.len()));
        Some((kind, piece))
    })
}

fn closing_quote(body: &[u8], quote: u8) -> Option<usize> {
    let mut is_escaped = false;
    body.iter().position(|&byte| {
        let closes = byte == quote && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        closes
    })
}

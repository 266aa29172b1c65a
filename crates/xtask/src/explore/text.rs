//! Strings from a small alphabet, so that many are close neighbours in a collation.

use super::random::{Choose, Rng};

/// Characters that collations pad, ignore, contract, expand or equate, and that SQL escapes.
const FAMILIES: [&[&str]; 12] = [
    &[" ", "\t", "\0", "a"],
    &[" ", "\u{1}", "\n", "\r", "\u{1a}", "\u{7f}"],
    &["\\", "'", "\"", "N", "%", "_", ",", "?"],
    &["a", "A", "á", "a\u{301}", "\u{301}"],
    &["ß", "s", "S", "t"],
    &["c", "h", "H", "l", "d", "z", "ž", "ǆ"],
    &["æ", "a", "e", "ä", "å", "ü", "y"],
    &["i", "I", "ı", "İ", "й", "и", "\u{306}"],
    &["\u{ad}", "\u{200b}", "\u{a0}", "\u{3000}", "-", " "],
    &["😀", "😁", "\u{ffff}", "\u{fffd}", "\u{10ffff}", "ÿ", "ﷺ"],
    &["中", "あ", "ア", "ｱ", "ー", "表", "ก", "เ", "\u{e48}"],
    &["0", "1", "9", ".", "e", "-"],
];

#[derive(Clone)]
pub struct Alphabet {
    prefixes: Vec<String>,
    letters: Vec<Vec<u8>>,
    /// The letters are bytes of the column's own charset, not UTF-8 for the server to convert.
    is_raw: bool,
}

impl Alphabet {
    pub fn for_charset(rng: &mut Rng, charset: &str, length: usize) -> Self {
        let is_unicode = charset.starts_with("utf") || charset == "ucs2";
        if !is_unicode && charset != "ascii" && rng.percent(40) {
            let mut letters = vec![b" ".to_vec(), b"\t".to_vec(), b"a".to_vec()];
            letters.extend((0..3).map(|_| vec![rng.u8(0x80..)]));
            letters.extend((0..3).map(|_| vec![rng.u8(0x81..0xff), rng.u8(0x40..0xff)]));
            letters.push(vec![rng.u8(0x81..0xa0), b'\\']);
            return Self { prefixes: prefixes(rng, length), letters, is_raw: true };
        }
        let mut families = vec![rng.pick(&FAMILIES), rng.pick(&FAMILIES)];
        families.extend(rng.bool().then_some(FAMILIES[0]));
        let letters = families.concat().iter().map(|letter| letter.as_bytes().to_vec()).collect();
        Self { prefixes: prefixes(rng, length), letters, is_raw: false }
    }

    pub fn binary(rng: &mut Rng, length: usize) -> Self {
        let mut letters: Vec<_> = b"\0 \t\n\\'aA\x80\xff".iter().map(|&byte| vec![byte]).collect();
        letters.push(vec![rng.u8(..)]);
        Self { prefixes: prefixes(rng, length), letters, is_raw: true }
    }

    pub fn literal(&self, rng: &mut Rng) -> String {
        let mut bytes = rng.pick(&self.prefixes).into_bytes();
        for _ in 0..rng.usize(..=4) {
            bytes.extend(rng.pick(&self.letters));
        }
        if bytes.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b' ') {
            return format!("'{}'", String::from_utf8_lossy(&bytes));
        }
        format!("{}X'{}'", if self.is_raw { "" } else { "_utf8mb4 " }, hex(&bytes))
    }
}

fn prefixes(rng: &mut Rng, length: usize) -> Vec<String> {
    match rng.u8(..4) {
        0 if length > 80 => vec![String::new(), "x".repeat(70)],
        0 | 1 if length > 4 => (0..30).map(|number| format!("{number:02}")).collect(),
        _ => vec![String::new()],
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02X}")).collect()
}

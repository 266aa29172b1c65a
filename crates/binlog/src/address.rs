//! MariaDB's UUID, INET4 and INET6, printed as MariaDB prints them. MySQL holds them as that text.

use std::net::{Ipv4Addr, Ipv6Addr};

use uuid::Uuid;

/// Whether a column of that many characters stands for the type whose values take that many bytes.
pub fn is_text_for(characters: u32, bytes: usize) -> bool {
    matches!((characters, bytes), (36 | 45, 16) | (15, 4))
}

pub fn to_text(characters: u32, bytes: &[u8]) -> Option<String> {
    Some(match characters {
        36 => Uuid::from_slice(bytes).ok()?.to_string(),
        15 => Ipv4Addr::from_octets(bytes.try_into().ok()?).to_string(),
        _ => inet6(Ipv6Addr::from_octets(bytes.try_into().ok()?)),
    })
}

/// Unlike the standard form, it shortens a single zero too.
fn inet6(address: Ipv6Addr) -> String {
    let words = address.segments();
    let zeros = |start: usize| words[start..].iter().take_while(|&&word| word == 0).count();
    let start = (0..words.len()).rev().max_by_key(|&start| zeros(start)).unwrap_or(0);
    let hex =
        |words: &[u16]| Vec::from_iter(words.iter().map(|word| format!("{word:x}"))).join(":");
    match (start, zeros(start), address.to_ipv4()) {
        (_, 0, _) => hex(&words),
        (0, 6, Some(old)) => format!("::{old}"),
        (0, 5, Some(old)) => format!("::ffff:{old}"),
        (_, count, _) => format!("{}::{}", hex(&words[..start]), hex(&words[start + count..])),
    }
}

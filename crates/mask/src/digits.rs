//! Keyed permutations of numbers. No two inputs share an output, so unique keys stay unique.

use std::ops::Range;

use crate::key::Key;

const ROUNDS: u8 = 8;
/// As many digits as are permuted together.
const BLOCK: usize = 36;
/// ASCII, full width, Arabic, Persian, and the scripts of South and Southeast Asia.
const ZEROS: &str = "0０٠۰०০੦૦୦௦౦೦൦๐໐༠၀០᠐";
/// Where each of MySQL's integer types ends.
const TYPE_ENDS: [u32; 10] = [7, 8, 15, 16, 23, 24, 31, 32, 63, 64];

/// Another with as many digits, which every integer type that holds `number` can hold too. So columns of
/// different types still join. 0 stays 0.
pub fn unsigned(key: &Key, number: u64) -> u64 {
    let bounds = (0..20).map(|power| 10u128.pow(power)).chain(TYPE_ENDS.map(|bits| 1 << bits));
    let start = bounds.clone().filter(|&bound| bound <= number.into()).max().unwrap_or(0);
    let end = bounds.filter(|&bound| bound > number.into()).min().unwrap_or(1 << 64);
    next(key, number.into(), start..end) as u64
}

pub fn signed(key: &Key, number: i64) -> i64 {
    if number < 0 {
        !(unsigned(key, !number as u64) as i64)
    } else {
        unsigned(key, number as u64) as i64
    }
}

/// Replaces the digits, and leaves all else. A leading zero stays, and no other digit becomes one.
pub fn within_text(key: &Key, text: &mut [u8]) {
    // In UTF-8, only the last byte differs between the digits of one script.
    let characters = std::str::from_utf8(text).into_iter().flat_map(str::char_indices);
    let digits: Vec<_> =
        characters.filter_map(|(at, c)| Some((at + c.len_utf8() - 1, digit_value(c)?))).collect();
    for block in digits.chunks(BLOCK) {
        let number = block.iter().fold(0, |number, &(_, digit)| number * 10 + u128::from(digit));
        let first_full = 10u128.pow(block.len() as u32 - 1);
        let range = match number {
            0 => continue,
            _ if number < first_full => 1..first_full,
            _ => first_full..first_full * 10,
        };
        let mut rest = next(key, number, range);
        for &(at, digit) in block.iter().rev() {
            (text[at], rest) = (text[at] - digit + (rest % 10) as u8, rest / 10);
        }
    }
}

fn digit_value(c: char) -> Option<u8> {
    ZEROS
        .chars()
        .take(if c.is_ascii() { 1 } else { usize::MAX })
        .find_map(|zero| u32::from(c).checked_sub(zero.into()).filter(|&value| value < 10))
        .map(|value| value as u8)
}

/// The number after `number` in a secret circular order of the `range`, and so never itself.
pub fn next(key: &Key, number: u128, range: Range<u128>) -> u128 {
    let size = range.end - range.start;
    let half = (u128::BITS - (size - 1).leading_zeros()).div_ceil(2);
    let mix = |round: u8, part: u128| {
        let mut input = [round; 25];
        input[..16].copy_from_slice(&range.end.to_le_bytes());
        input[16..24].copy_from_slice(&(part as u64).to_le_bytes());
        key.hash(&input) & ((1 << half) - 1)
    };
    // A Feistel network. Its rounds in reverse undo it.
    let shuffle = |value: u128, undoes: bool| {
        let mut halves = [value >> half, value & ((1 << half) - 1)];
        for step in 0..ROUNDS {
            let round = if undoes { ROUNDS - 1 - step } else { step };
            let changed = usize::from(round % 2);
            halves[changed] ^= mix(round, halves[1 - changed]);
        }
        halves[0] << half | halves[1]
    };
    // The shuffle permutes a larger range, so it is repeated until the result is in this one.
    let walk = |mut value: u128, undoes: bool| loop {
        value = shuffle(value, undoes);
        if value < size {
            return value;
        }
    };
    range.start + walk((walk(number - range.start, false) + 1) % size, true)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn numbers_stay_distinct_and_in_their_types() {
        let key = Key::new("k");
        let masked: HashSet<_> = (1..1000).map(|number| unsigned(&key, number)).collect();
        assert_eq!(masked, (1..1000).collect());
        assert!((1..2000).all(|number| unsigned(&key, number) != number));
        assert!((-128..128).all(|number| i8::try_from(signed(&key, number)).is_ok()));
        assert!(
            signed(&key, i64::MIN) < 0
                && signed(&key, i64::MAX) > 0
                && unsigned(&key, u64::MAX) >= 10u64.pow(19)
        );
    }

    #[test]
    fn digits_of_other_scripts_are_masked_in_their_script() {
        let mask = |text: &str| {
            let mut text = text.as_bytes().to_vec();
            within_text(&Key::new("k"), &mut text);
            String::from_utf8(text).unwrap()
        };
        for zero in ZEROS.chars() {
            let write = |text: &str| -> String {
                text.chars()
                    .map(|c| {
                        c.to_digit(10)
                            .and_then(|digit| char::from_u32(zero as u32 + digit))
                            .unwrap_or(c)
                    })
                    .collect()
            };
            assert_eq!(mask(&write("090-1234 5678")), write(&mask("090-1234 5678")));
        }
    }

    #[test]
    fn texts_keep_their_format_and_stay_distinct() {
        let mask = |number: u32| {
            let mut text = format!("+{:02}-{} é", number / 10, number % 10).into_bytes();
            within_text(&Key::new("k"), &mut text);
            String::from_utf8(text).unwrap()
        };
        let all: HashSet<_> = (0..1000).map(mask).collect();
        assert_eq!(
            all,
            (0..1000).map(|number| format!("+{:02}-{} é", number / 10, number % 10)).collect()
        );
        assert!(mask(57).starts_with("+0") && mask(57) != "+05-7 é");
    }
}

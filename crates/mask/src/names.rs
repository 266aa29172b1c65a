//! Names made of syllables, which read like a person's and belong to nobody.

const CONSONANTS: &[u8] = b"bdfghjklmnprstvz";
const VOWELS: &[u8] = b"aeiou";
const ENDINGS: [&str; 6] = ["", "l", "n", "r", "s", "t"];
const SYLLABLES: usize = 3;

/// Writes one or two `words` that the `hash` chooses. Each is one of three million.
pub fn write(mut hash: u128, words: usize, output: &mut Vec<u8>) {
    let mut choose = |count: usize| {
        let choice = hash % count as u128;
        hash /= count as u128;
        choice as usize
    };
    for word in 0..words.clamp(1, 2) {
        output.extend((word > 0).then_some(b' '));
        let start = output.len();
        for _ in 0..SYLLABLES {
            output.extend([CONSONANTS[choose(CONSONANTS.len())], VOWELS[choose(VOWELS.len())]]);
        }
        output.extend(ENDINGS[choose(ENDINGS.len())].bytes());
        output[start].make_ascii_uppercase();
    }
}

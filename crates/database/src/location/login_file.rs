//! `.mylogin.cnf`, the option file that `mysql_config_editor` encrypts. It holds its own key.

use aes::Aes128;
use aes::cipher::{BlockCipherDecrypt, KeyInit};

const UNUSED_BYTES: usize = 4;
const STORED_KEY_BYTES: usize = 20;

/// The file's text; `None` if it is damaged.
pub fn decrypt(file: &[u8]) -> Option<Vec<u8>> {
    if file.is_empty() {
        return Some(Vec::new());
    }
    let (stored_key, mut rest) = file.get(UNUSED_BYTES..)?.split_at_checked(STORED_KEY_BYTES)?;
    let mut key = [0; 16];
    stored_key.iter().enumerate().for_each(|(at, byte)| key[at % 16] ^= byte);
    let (cipher, mut text) = (Aes128::new(&key.into()), Vec::new());
    // Each line is its length, and then its padded blocks.
    while let Some((length, after)) = rest.split_first_chunk() {
        let line;
        (line, rest) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        for block in line.chunks(16) {
            let mut block = aes::Block::try_from(block).ok()?;
            cipher.decrypt_block(&mut block);
            text.extend(block);
        }
        let padding = text.last().copied().filter(|padding| (1..=16).contains(padding))?;
        text.truncate(text.len().checked_sub(padding.into())?);
    }
    rest.is_empty().then_some(text)
}

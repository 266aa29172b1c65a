//! Reads an event's bytes. Every read gives `None` past their end.

#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn little_endian(&mut self, width: usize) -> Option<u64> {
        Some(self.bytes(width)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    pub fn big_endian(&mut self, width: usize) -> Option<u64> {
        Some(self.bytes(width)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// Little-endian, in two's complement. `width` is from 1 to 8.
    pub fn signed(&mut self, width: usize) -> Option<i64> {
        let unused = 64 - 8 * width as u32;
        Some((self.little_endian(width)? as i64) << unused >> unused)
    }

    /// Bytes after their length, which has that `width`.
    pub fn counted(&mut self, width: usize) -> Option<&'a [u8]> {
        let count = self.little_endian(width)?;
        self.bytes(count.try_into().ok()?)
    }

    /// The protocol's length-encoded integer.
    pub fn length(&mut self) -> Option<usize> {
        let number = match self.byte()? {
            252 => self.little_endian(2)?,
            253 => self.little_endian(3)?,
            254 => self.little_endian(8)?,
            small => small.into(),
        };
        number.try_into().ok()
    }
}

//! One row that owns its values, as a log or a comparison gives it.

use crate::value::{DateTime, Time, Value};

/// Two images are equal only if each value has the same bits, so 0 differs from -0.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowImage(Vec<u8>);

impl RowImage {
    /// In bytes, which is a little more than the values take.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub fn push(&mut self, value: Value<'_>) {
        let mut put = |tag: u8, bytes: &[u8]| {
            self.0.push(tag);
            self.0.extend_from_slice(bytes);
        };
        match value {
            Value::Null => put(0, &[]),
            Value::Long(number) => put(1, &number.to_le_bytes()),
            Value::Unsigned(number) => put(2, &number.to_le_bytes()),
            Value::Float(number) => put(3, &number.to_le_bytes()),
            Value::Double(number) => put(4, &number.to_le_bytes()),
            Value::Time(time) => put(5, &time.0.to_le_bytes()),
            Value::DateTime(DateTime { year, month, day, hour, minute, second, micros }) => {
                let ([y0, y1], [m0, m1, m2, m3]) = (year.to_le_bytes(), micros.to_le_bytes());
                put(6, &[y0, y1, month, day, hour, minute, second, m0, m1, m2, m3]);
            }
            Value::Bytes(bytes) => {
                put(7, &bytes.len().to_le_bytes());
                self.0.extend_from_slice(bytes);
            }
        }
    }

    pub fn values(&self) -> impl Iterator<Item = Value<'_>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || take_value(&mut rest))
    }

    /// NULL past the last value.
    pub fn value(&self, at: usize) -> Value<'_> {
        self.values().nth(at).unwrap_or(Value::Null)
    }

    /// The values at these places, in that order.
    pub fn select(&self, places: &[usize]) -> Self {
        let mut image = Self(Vec::with_capacity(16 * places.len()));
        places.iter().for_each(|&at| image.push(self.value(at)));
        image
    }
}

impl<'a> FromIterator<Value<'a>> for RowImage {
    fn from_iter<T: IntoIterator<Item = Value<'a>>>(values: T) -> Self {
        let mut image = Self::default();
        values.into_iter().for_each(|value| image.push(value));
        image
    }
}

#[inline]
fn take_value<'a>(rest: &mut &'a [u8]) -> Option<Value<'a>> {
    Some(match take::<1>(rest)? {
        [0] => Value::Null,
        [1] => Value::Long(i64::from_le_bytes(take(rest)?)),
        [2] => Value::Unsigned(u64::from_le_bytes(take(rest)?)),
        [3] => Value::Float(f32::from_le_bytes(take(rest)?)),
        [4] => Value::Double(f64::from_le_bytes(take(rest)?)),
        [5] => Value::Time(Time(i64::from_le_bytes(take(rest)?))),
        [6] => {
            let year = u16::from_le_bytes(take(rest)?);
            let [month, day, hour, minute, second] = take(rest)?;
            let micros = u32::from_le_bytes(take(rest)?);
            Value::DateTime(DateTime { year, month, day, hour, minute, second, micros })
        }
        _ => {
            let length = usize::from_le_bytes(take(rest)?);
            Value::Bytes(rest.split_off(..length)?)
        }
    })
}

#[inline]
fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_value_comes_back_and_the_zeros_differ() {
        let values = [
            Value::Bytes(b""),
            Value::Null,
            Value::Long(i64::MIN),
            Value::Unsigned(u64::MAX),
            Value::Float(f32::MAX),
            Value::Double(5e-324),
            Value::Time(Time(-1)),
            Value::DateTime(DateTime { year: 9999, micros: 999_999, ..DateTime::EPOCH }),
            Value::Bytes(&[7, 0, 255]),
        ];
        let image = RowImage::from_iter(values);
        assert_eq!(Vec::from_iter(image.values()), values);
        assert_eq!(image.select(&[8, 2]), RowImage::from_iter([values[8], values[2]]));
        let [zero, negative] = [0.0, -0.0].map(|zero| RowImage::from_iter([Value::Double(zero)]));
        assert_ne!(zero, negative);
    }
}

//! The encoding of a text column. Text that is only moved is never decoded.

use std::borrow::Cow;
use std::sync::Arc;

use encoding_rs::Encoding;

#[derive(Debug, Clone, PartialEq)]
pub enum Charset {
    /// Text that is known to be valid UTF-8.
    Utf8,
    /// Text under its source's own name for the charset. A writer that knows the name can pass the
    /// bytes through.
    Native { name: Arc<str>, decoding: Decoding },
    /// Text in a charset that the job names, not the source, so its bytes may be invalid.
    Declared { name: Arc<str>, decoding: Decoding },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Decoding {
    Utf8,
    Other(&'static Encoding),
    /// Each byte is its code point; the web's encoding of this name is windows-1252.
    Latin1,
    /// A charset of which only the ASCII characters can be decoded.
    AsciiOnly,
    None,
}

impl Charset {
    /// The charset's name, for messages.
    pub fn name(&self) -> &str {
        match self {
            Self::Utf8 => "UTF-8",
            Self::Native { name, .. } | Self::Declared { name, .. } => name,
        }
    }

    #[inline]
    pub fn decoding(&self) -> Decoding {
        match self {
            Self::Utf8 => Decoding::Utf8,
            Self::Native { decoding, .. } | Self::Declared { decoding, .. } => *decoding,
        }
    }

    pub fn is_declared(&self) -> bool {
        matches!(self, Self::Declared { .. })
    }

    /// The charset that a job names in Java's way, such as `UTF-8` or `ISO-8859-1`.
    pub fn declared(name: &str) -> Result<Self, String> {
        let decoding = match name.to_lowercase().replace(['-', '_'], "").as_str() {
            "utf8" => Decoding::Utf8,
            "iso88591" | "latin1" => Decoding::Latin1,
            "usascii" | "ascii" => Decoding::AsciiOnly,
            _ => Decoding::Other(
                (Encoding::for_label(name.as_bytes())
                    .filter(|encoding| encoding.is_ascii_compatible()))
                .ok_or_else(|| {
                    format!("\"{name}\" is not supported; use a name such as UTF-8 or GBK")
                })?,
            ),
        };
        Ok(Self::Declared { name: name.into(), decoding })
    }

    pub fn encode<'a>(&self, text: Cow<'a, str>) -> Result<Cow<'a, [u8]>, String> {
        let encoded = match (self.decoding(), text) {
            (Decoding::Utf8, Cow::Borrowed(text)) => return Ok(text.as_bytes().into()),
            (Decoding::Utf8, Cow::Owned(text)) => Some(text.into_bytes()),
            (Decoding::Other(encoding), text) => Some(encoding.encode(&text))
                .filter(|(.., lost)| !lost)
                .map(|(bytes, ..)| bytes.into()),
            (Decoding::Latin1, text) => text.chars().map(|c| u8::try_from(c).ok()).collect(),
            (_, text) => text.is_ascii().then(|| text.as_bytes().to_vec()),
        };
        encoded
            .map(Cow::Owned)
            .ok_or_else(|| format!("the text cannot be encoded in {}", self.name()))
    }

    pub fn decode<'a>(&self, bytes: &'a [u8]) -> Result<Cow<'a, str>, String> {
        let encoding = match self.decoding() {
            Decoding::Utf8 => encoding_rs::UTF_8,
            Decoding::Other(encoding) => encoding,
            Decoding::Latin1 => return Ok(encoding_rs::mem::decode_latin1(bytes)),
            Decoding::AsciiOnly if bytes.is_ascii() => encoding_rs::UTF_8,
            Decoding::AsciiOnly | Decoding::None => {
                return Err(format!(
                    "text in {} cannot be decoded here; read it as CONVERT(column USING utf8mb4)",
                    self.name()
                ));
            }
        };
        encoding
            .decode_without_bom_handling_and_without_replacement(bytes)
            .ok_or_else(|| format!("the bytes are not valid {}", self.name()))
    }

    /// The length that Java would give the text.
    #[inline]
    pub fn utf16_len(&self, bytes: &[u8]) -> usize {
        match self.decoding() {
            Decoding::Utf8 => utf16_len_of_utf8(bytes),
            Decoding::Other(encoding) if !encoding.is_single_byte() => {
                self.decode(bytes).map_or(bytes.len(), |text| utf16_len_of_utf8(text.as_bytes()))
            }
            _ => bytes.len(),
        }
    }
}

#[inline]
fn utf16_len_of_utf8(bytes: &[u8]) -> usize {
    if bytes.is_ascii() {
        return bytes.len();
    }
    // Byte-wide sums over short runs let the compiler count many bytes at once.
    let units = |&byte: &u8| u8::from(byte as i8 >= -0x40) + u8::from(byte >= 0xF0);
    bytes.chunks(96).map(|run| usize::from(run.iter().map(units).sum::<u8>())).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn javas_latin1_is_not_windows_1252() {
        let latin1 = Charset::declared("ISO-8859-1").unwrap();
        assert_eq!(latin1.decode(b"\x80\xe9").unwrap(), "\u{80}é");
        assert_eq!(*latin1.encode("\u{80}é".into()).unwrap(), *b"\x80\xe9");
        assert!(latin1.encode("€".into()).is_err());
    }

    #[test]
    fn length_is_in_utf16_units() {
        for text in ["", "abc", "é中😀a", &"😀".repeat(200)] {
            assert_eq!(Charset::Utf8.utf16_len(text.as_bytes()), text.encode_utf16().count());
        }
    }
}

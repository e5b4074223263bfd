//! Decodes a file's bytes into text that can be edited, and encodes the text again.

use crate::value::{Error, Result};

/// A byte that is not valid UTF-8 is decoded as the private-use character at this offset plus the byte's value.
/// Encoding turns that character back into the byte, so an edit preserves it.
const ESCAPE_BASE: u32 = 0x10_fe00;

#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Utf8,
    Utf16 { is_big_endian: bool, has_bom: bool },
    Latin1,
    Legacy(&'static encoding_rs::Encoding),
}

impl Encoding {
    pub(super) fn from_name(name: &str) -> Result<Self> {
        let label = name.to_lowercase().replace('_', "-");
        Ok(match label.replace('-', "").as_str() {
            "utf8" => Self::Utf8,
            "latin1" | "iso88591" => Self::Latin1,
            bare @ ("utf16" | "utf16le" | "utf16be") => {
                Self::Utf16 { is_big_endian: bare == "utf16be", has_bom: bare == "utf16" }
            }
            _ => encoding_rs::Encoding::for_label(label.as_bytes())
                .filter(|known| known.output_encoding() == *known)
                .map(Self::Legacy)
                .ok_or_else(|| Error::new(format!("runbook does not know the encoding `{name}`")))?,
        })
    }

    pub(super) fn decode(self, bytes: &[u8]) -> Result<String> {
        let (text, is_malformed) = match self {
            Self::Utf8 => return Ok(decode_escaping(bytes)),
            Self::Latin1 => (encoding_rs::mem::decode_latin1(bytes), false),
            Self::Utf16 { has_bom: true, .. } => {
                let (text, _, is_malformed) = encoding_rs::UTF_16LE.decode(bytes);
                (text, is_malformed)
            }
            Self::Utf16 { is_big_endian: true, .. } => encoding_rs::UTF_16BE.decode_without_bom_handling(bytes),
            Self::Utf16 { .. } => encoding_rs::UTF_16LE.decode_without_bom_handling(bytes),
            Self::Legacy(encoding) => encoding.decode_without_bom_handling(bytes),
        };
        if is_malformed { Err(Error::new("the file is not in that encoding")) } else { Ok(text.into_owned()) }
    }

    pub(super) fn encode(self, text: &str) -> Result<Vec<u8>> {
        let bytes = match self {
            Self::Utf8 => Some(encode_unescaping(text)),
            Self::Latin1 => text.chars().map(|character| u8::try_from(character).ok()).collect(),
            Self::Utf16 { is_big_endian, has_bom } => {
                let units = has_bom.then_some(0xfeff).into_iter().chain(text.encode_utf16());
                Some(units.flat_map(if is_big_endian { u16::to_be_bytes } else { u16::to_le_bytes }).collect())
            }
            Self::Legacy(encoding) => {
                let (bytes, _, has_unmappable) = encoding.encode(text);
                (!has_unmappable).then(|| bytes.into_owned())
            }
        };
        bytes.ok_or_else(|| Error::new("the text has characters that this encoding cannot hold"))
    }
}

fn escaped_byte(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(ESCAPE_BASE)?).ok()
}

fn decode_escaping(bytes: &[u8]) -> String {
    let escape = |byte: &u8| char::from_u32(ESCAPE_BASE + u32::from(*byte));
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match escaped_byte(character) {
                Some(_) => text.extend(character.to_string().as_bytes().iter().filter_map(escape)),
                None => text.push(character),
            }
        }
        text.extend(chunk.invalid().iter().filter_map(escape));
    }
    text
}

fn encode_unescaping(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match escaped_byte(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decoding_and_encoding_preserves_the_bytes() -> Result<()> {
        let invalid_utf8 = [b"caf\xe9 \xff\0\r\n", "é\u{10fe41}".as_bytes(), b"\xf4\x8f"].concat();
        for (name, bytes) in
            [("utf-8", &invalid_utf8[..]), ("latin_1", b"\x80\xe9"), ("UTF-16", b"\xff\xfea\0"), ("cp1251", b"\xe6")]
        {
            let encoding = Encoding::from_name(name)?;
            assert_eq!(encoding.encode(&encoding.decode(bytes)?)?, bytes, "{name}");
        }
        assert!(Encoding::from_name("latin1")?.encode("€").is_err());
        Ok(())
    }
}

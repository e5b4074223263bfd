//! Python's `str.encode` and `bytes.decode`.

use super::{CallArguments, JinjaValue};
use crate::template::error::{TemplateError, TemplateResult};
use crate::value::Value;

enum TextEncoding {
    Utf8,
    Utf16 {
        is_big_endian: bool,
        has_bom: bool,
    },
    /// One byte for each character, up to and including the given one: ASCII or Latin-1.
    SingleByte(char),
}

/// Reads the `encoding` and `errors` arguments. Returns the encoding and the substitute for invalid characters, which
/// is `None` if they are an error.
fn parse_options(
    name: &str,
    arguments: CallArguments,
    replacement: &'static str,
) -> TemplateResult<(TextEncoding, Option<&'static str>)> {
    let [encoding, errors] = arguments.bind(name, ["encoding", "errors"])?;
    let encoding = encoding.unwrap_or("utf-8".into());
    let errors = errors.unwrap_or("strict".into());
    let substitute = match errors.require_text()?.as_str() {
        "strict" => None,
        "ignore" => Some(""),
        "replace" => Some(replacement),
        other => {
            return Err(TemplateError::new(format!("`errors` must be `strict`, `ignore` or `replace`, not `{other}`")));
        }
    };
    let encoding = match encoding.require_text()?.to_lowercase().replace(['-', '_'], "").as_str() {
        "utf8" => TextEncoding::Utf8,
        name @ ("utf16" | "utf16le" | "utf16be") => {
            TextEncoding::Utf16 { is_big_endian: name == "utf16be", has_bom: name == "utf16" }
        }
        "ascii" | "usascii" => TextEncoding::SingleByte('\x7f'),
        "latin1" | "iso88591" => TextEncoding::SingleByte('\u{ff}'),
        other => {
            return Err(TemplateError::new(format!(
                "`{name}` knows UTF-8, UTF-16, ASCII and Latin-1, but not `{other}`"
            )));
        }
    };
    Ok((encoding, substitute))
}

pub(super) fn encode(text: &str, arguments: CallArguments) -> TemplateResult {
    let (encoding, substitute) = parse_options("encode", arguments, "?")?;
    let mut bytes = Vec::new();
    match encoding {
        TextEncoding::Utf8 => bytes.extend(text.bytes()),
        TextEncoding::Utf16 { is_big_endian, has_bom } => {
            let units = has_bom.then_some(0xfeff).into_iter().chain(text.encode_utf16());
            bytes.extend(units.flat_map(if is_big_endian { u16::to_be_bytes } else { u16::to_le_bytes }));
        }
        TextEncoding::SingleByte(last) => {
            for c in text.chars() {
                let unencodable = || TemplateError::new(format!("`encode` cannot write `{c}` in that encoding"));
                if c <= last { bytes.push(c as u8) } else { bytes.extend(substitute.ok_or_else(unencodable)?.bytes()) }
            }
        }
    }
    Ok(Value::Bytes(bytes.into()).into())
}

pub(super) fn call_on_bytes(bytes: &[u8], name: &str, arguments: CallArguments) -> TemplateResult {
    const REPLACEMENT: char = char::REPLACEMENT_CHARACTER;
    if name == "hex" {
        return arguments.bind(name, []).map(|_| hex::encode(bytes).into());
    }
    let (encoding, substitute) = parse_options(name, arguments, "\u{fffd}")?;
    let (text, is_malformed) = match encoding {
        TextEncoding::Utf8 => encoding_rs::UTF_8.decode_without_bom_handling(bytes),
        TextEncoding::Utf16 { is_big_endian: true, .. } => encoding_rs::UTF_16BE.decode_without_bom_handling(bytes),
        TextEncoding::Utf16 { has_bom: true, .. } => encoding_rs::UTF_16LE.decode_with_bom_removal(bytes),
        TextEncoding::Utf16 { .. } => encoding_rs::UTF_16LE.decode_without_bom_handling(bytes),
        TextEncoding::SingleByte(last) => {
            let text: String =
                bytes.iter().map(|byte| char::from(*byte)).map(|c| if c <= last { c } else { REPLACEMENT }).collect();
            let is_malformed = text.contains(REPLACEMENT);
            (text.into(), is_malformed)
        }
    };
    if !is_malformed {
        return Ok(JinjaValue::from(&*text));
    }
    Ok(text
        .replace(
            REPLACEMENT,
            substitute.ok_or_else(|| TemplateError::new("`decode` finds bytes that are not in that encoding"))?,
        )
        .into())
}

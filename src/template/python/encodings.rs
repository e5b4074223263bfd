//! Python's `str.encode` and `bytes.decode`.

use super::{Arguments, Live};
use crate::template::fault::{Fault, Outcome};
use crate::value::Value;

enum Encoding {
    Utf8,
    Utf16 {
        is_big_endian: bool,
        has_mark: bool,
    },
    /// One byte for each character up to this one.
    Narrow(char),
}

/// The encoding, and what stands in for what it cannot hold: `None` if that is an error.
fn options(name: &str, arguments: Arguments, replacement: &'static str) -> Outcome<(Encoding, Option<&'static str>)> {
    let [encoding, errors] = arguments.bind(name, ["encoding", "errors"])?;
    let (encoding, errors) = (encoding.unwrap_or("utf-8".into()), errors.unwrap_or("strict".into()));
    let stand_in = match errors.text()?.as_str() {
        "strict" => None,
        "ignore" => Some(""),
        "replace" => Some(replacement),
        other => return Err(Fault::new(format!("`errors` must be `strict`, `ignore` or `replace`, not `{other}`"))),
    };
    let encoding = match encoding.text()?.to_lowercase().replace(['-', '_'], "").as_str() {
        "utf8" => Encoding::Utf8,
        name @ ("utf16" | "utf16le" | "utf16be") => {
            Encoding::Utf16 { is_big_endian: name == "utf16be", has_mark: name == "utf16" }
        }
        "ascii" | "usascii" => Encoding::Narrow('\x7f'),
        "latin1" | "iso88591" => Encoding::Narrow('\u{ff}'),
        other => return Err(Fault::new(format!("`{name}` knows UTF-8, UTF-16, ASCII and Latin-1, but not `{other}`"))),
    };
    Ok((encoding, stand_in))
}

pub(super) fn encode(text: &str, arguments: Arguments) -> Outcome {
    let (encoding, stand_in) = options("encode", arguments, "?")?;
    let mut bytes = Vec::new();
    match encoding {
        Encoding::Utf8 => bytes.extend(text.bytes()),
        Encoding::Utf16 { is_big_endian, has_mark } => {
            let units = has_mark.then_some(0xfeff).into_iter().chain(text.encode_utf16());
            bytes.extend(units.flat_map(if is_big_endian { u16::to_be_bytes } else { u16::to_le_bytes }));
        }
        Encoding::Narrow(last) => {
            for c in text.chars() {
                let unfit = || Fault::new(format!("`encode` cannot write `{c}` in that encoding"));
                if c <= last { bytes.push(c as u8) } else { bytes.extend(stand_in.ok_or_else(unfit)?.bytes()) }
            }
        }
    }
    Ok(Value::Bytes(bytes.into()).into())
}

pub(super) fn call_on_bytes(bytes: &[u8], name: &str, arguments: Arguments) -> Outcome {
    const UNFIT: char = char::REPLACEMENT_CHARACTER;
    if name == "hex" {
        return arguments.bind(name, []).map(|_| hex::encode(bytes).into());
    }
    let (encoding, stand_in) = options(name, arguments, "\u{fffd}")?;
    let (text, is_malformed) = match encoding {
        Encoding::Utf8 => encoding_rs::UTF_8.decode_without_bom_handling(bytes),
        Encoding::Utf16 { is_big_endian: true, .. } => encoding_rs::UTF_16BE.decode_without_bom_handling(bytes),
        Encoding::Utf16 { has_mark: true, .. } => encoding_rs::UTF_16LE.decode_with_bom_removal(bytes),
        Encoding::Utf16 { .. } => encoding_rs::UTF_16LE.decode_without_bom_handling(bytes),
        Encoding::Narrow(last) => {
            let text: String =
                bytes.iter().map(|byte| char::from(*byte)).map(|c| if c <= last { c } else { UNFIT }).collect();
            let is_malformed = text.contains(UNFIT);
            (text.into(), is_malformed)
        }
    };
    if !is_malformed {
        return Ok(Live::from(&*text));
    }
    Ok(text
        .replace(UNFIT, stand_in.ok_or_else(|| Fault::new("`decode` finds bytes that are not in that encoding"))?)
        .into())
}

//! Filters for Base64, digests and UUIDs.

use base64::alphabet;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
use encoding_rs::Encoding;
use sha2::Digest;
use uuid::Uuid;

use super::input::{self, stringify};
use super::{Filter, PluginCall};
use crate::value::{Error, Result, Value};

pub(super) const FILTERS: &[Filter] = &[
    Filter::new(&["ansible.builtin.b64encode"], &["encoding", "urlsafe"], b64encode),
    Filter::new(&["ansible.builtin.b64decode"], &["encoding", "urlsafe"], b64decode),
    Filter::new(&["ansible.builtin.hash"], &["hashtype"], hash),
    Filter::new(&["ansible.builtin.sha1", "ansible.builtin.checksum"], &[], hash),
    Filter::new(&["ansible.builtin.md5"], &[], |value, _| Ok(digest::<md5::Md5>(&input::bytes(value)).into())),
    Filter::new(&["ansible.builtin.to_uuid"], &["namespace"], to_uuid),
    Filter::new(&["community.general.crc32"], &[], crc32),
];

/// Normalizes the name of an encoding or a hash, because Python treats `utf_16_le` and `UTF-16LE` as the same name.
fn normalize_name(encoding: &str) -> String {
    encoding.to_ascii_lowercase().replace(['-', '_'], "")
}

fn find_encoding(name: &str) -> Result<&'static Encoding> {
    let label = name.to_ascii_lowercase().replace('_', "-").replace("-le", "le").replace("-be", "be");
    let found = [label, normalize_name(name)].iter().find_map(|label| Encoding::for_label(label.as_bytes()));
    found.ok_or_else(|| Error::new(format!("the encoding `{name}` is not supported")))
}

fn encode(text: &str, encoding: &str) -> Result<Vec<u8>> {
    let unencodable = || Error::new(format!("the text cannot be written in `{encoding}`"));
    match normalize_name(encoding).as_str() {
        "utf16" => encode(&format!("\u{feff}{text}"), "utf-16-le"),
        "utf16le" => Ok(text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        "utf16be" => Ok(text.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        "ascii" if !text.is_ascii() => Err(unencodable()),
        _ => match find_encoding(encoding)?.encode(text) {
            (bytes, _, false) => Ok(bytes.into_owned()),
            _ => Err(unencodable()),
        },
    }
}

/// Decodes text in the named encoding, and removes its byte order mark.
pub(crate) fn decode(bytes: &[u8], encoding: &str) -> Result<String> {
    match find_encoding(encoding)?.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(Error::new(format!("the data is not valid `{encoding}`"))),
    }
}

fn b64encode(value: &Value, call: &PluginCall) -> Result<Value> {
    let bytes = match (value, call.text("encoding")?) {
        (Value::Bytes(_), _) | (_, None) => input::bytes(value),
        (_, Some(encoding)) => encode(&stringify(value), encoding)?.into(),
    };
    Ok(if call.flag("urlsafe", false) { BASE64_URL_SAFE.encode(bytes) } else { BASE64_STANDARD.encode(bytes) }.into())
}

fn b64decode(value: &Value, call: &PluginCall) -> Result<Value> {
    const CONFIG: GeneralPurposeConfig = GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::RequireNone);
    let mut text = stringify(value).into_owned();
    if call.flag("urlsafe", false) {
        text = text.replace('-', "+").replace('_', "/");
    }
    // Python ignores line breaks, any other character that is not Base64, and extra padding.
    text.retain(|c| c.is_ascii_alphanumeric() || "+/=".contains(c));
    let digits = text.trim_end_matches('=');
    let bytes = GeneralPurpose::new(&alphabet::STANDARD, CONFIG).decode(digits).ok();
    let bytes = bytes.filter(|_| text.len() >= digits.len().next_multiple_of(4));
    let bytes = bytes.ok_or_else(|| Error::new("the text is not valid base64"))?;
    match call.text("encoding")?.filter(|encoding| normalize_name(encoding) != "utf8") {
        Some(encoding) => decode(&bytes, encoding).map(Value::from),
        None => Ok(Value::from_bytes(bytes)),
    }
}

fn digest<D: Digest>(bytes: &[u8]) -> String {
    hex::encode(D::digest(bytes))
}

type HashAlgorithm = (&'static str, fn(&[u8]) -> String);

const HASH_ALGORITHMS: &[HashAlgorithm] = &[
    ("md5", digest::<md5::Md5>),
    ("sha1", digest::<sha1::Sha1>),
    ("sha224", digest::<sha2::Sha224>),
    ("sha256", digest::<sha2::Sha256>),
    ("sha384", digest::<sha2::Sha384>),
    ("sha512", digest::<sha2::Sha512>),
    ("sha3_224", digest::<sha3::Sha3_224>),
    ("sha3_256", digest::<sha3::Sha3_256>),
    ("sha3_384", digest::<sha3::Sha3_384>),
    ("sha3_512", digest::<sha3::Sha3_512>),
    ("blake2b", digest::<blake2::Blake2b512>),
    ("blake2s", digest::<blake2::Blake2s256>),
];

fn hash(value: &Value, call: &PluginCall) -> Result<Value> {
    let wanted = call.text_or("hashtype", "sha1")?;
    let (_, digest) =
        HASH_ALGORITHMS.iter().find(|(name, _)| normalize_name(name) == normalize_name(wanted)).ok_or_else(|| {
            let names = HASH_ALGORITHMS.iter().map(|(name, _)| name);
            Error::new(format!("the hash `{wanted}` is not supported")).suggest(wanted, names)
        })?;
    Ok(digest(&input::bytes(value)).into())
}

fn to_uuid(value: &Value, call: &PluginCall) -> Result<Value> {
    let namespace = call.text_or("namespace", "361E6D51-FAEC-444A-9079-341386DA8E2E")?;
    let parsed = Uuid::parse_str(namespace).map_err(|_| Error::new(format!("`{namespace}` is not a UUID")))?;
    Ok(Uuid::new_v5(&parsed, &input::bytes(value)).to_string().into())
}

fn crc32(value: &Value, _: &PluginCall) -> Result<Value> {
    Ok(format!("{:x}", crc32fast::hash(input::text(value)?.as_bytes())).into())
}

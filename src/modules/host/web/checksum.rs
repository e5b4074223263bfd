//! The `checksum` of `get_url`.

use std::io::{self, Read};
use std::path::Path;

use md5::Md5;
use sha1::{Digest, Sha1};
use sha2::{Sha224, Sha256, Sha384, Sha512};

use super::request::Request;
use crate::contract::{Args, Context};
use crate::http::url;
use crate::modules::host::target::Reader;
use crate::value::{Error, ErrorKind, Result};

type Summer = fn(&mut dyn Read) -> io::Result<String>;

const ALGORITHMS: [(&str, Summer); 6] = [
    ("md5", sum::<Md5>),
    ("sha1", sum::<Sha1>),
    ("sha224", sum::<Sha224>),
    ("sha256", sum::<Sha256>),
    ("sha384", sum::<Sha384>),
    ("sha512", sum::<Sha512>),
];

pub struct Checksum {
    algorithm: (&'static str, Summer),
    pub expected: String,
}

impl Checksum {
    pub async fn of(args: &Args, context: &Context, host: &Reader) -> Result<Option<Self>> {
        let Some(given) = args.text("checksum").filter(|it| !it.is_empty()) else { return Ok(None) };
        let (name, value) = given.split_once(':').ok_or_else(|| Error::new("`checksum` must be `algorithm:value`"))?;
        let unknown =
            || Error::of_kind(ErrorKind::Unsupported, format!("runbook does not support a `{name}` checksum"));
        let algorithm =
            ALGORITHMS.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).ok_or_else(unknown)?;
        let value = if value.contains("://") {
            let list = list_at(value.trim(), args, context, host).await?;
            let file = url::file_name(args.required_text("url"));
            let missing = || Error::new(format!("Unable to find a checksum for file '{file}' in the list"));
            listed(&String::from_utf8_lossy(&list), file).ok_or_else(missing)?.into()
        } else {
            value.to_owned()
        };
        let expected = value.replace(|letter: char| !letter.is_alphanumeric(), "").to_lowercase();
        if expected.is_empty() || !expected.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Err(Error::new("The checksum format is invalid"));
        }
        Ok(Some(Self { algorithm, expected }))
    }

    /// That of a file of the controller.
    pub fn here(&self, path: &Path) -> Result<String> {
        let summed = tokio::task::block_in_place(|| self.algorithm.1(&mut std::fs::File::open(path)?));
        summed.map_err(|cause| Error::new(format!("cannot read the download: {cause}")))
    }

    /// That of a file of the host. Empty if it cannot be read.
    pub async fn there(&self, path: &Path, host: &Reader) -> Result<String> {
        Ok(host.files().checksums(self.algorithm.0, &[path]).await?.pop().flatten().unwrap_or_default())
    }
}

async fn list_at(url: &str, args: &Args, context: &Context, host: &Reader) -> Result<Vec<u8>> {
    if let Some(path) = url.strip_prefix("file://") {
        return host.read(path).await;
    }
    let mut reply = Request::new(args, context, url)?.send(host.route()).await?;
    if !reply.status.is_success() {
        let refusal = Error::new(format!("cannot get the list of checksums: {}", reply.message()));
        return Err(refusal.field("status_code", reply.status.as_u16()));
    }
    reply.bytes().await
}

/// In a list as GNU's or BSD's tools write it, or in a file that holds one checksum and no name.
fn listed<'a>(list: &'a str, file: &str) -> Option<&'a str> {
    if !list.trim().contains(char::is_whitespace) {
        return Some(list.trim());
    }
    list.lines().find_map(|line| {
        let bsd = line.split_once(" (").and_then(|(_, rest)| rest.rsplit_once(") = ")).map(|(name, sum)| (sum, name));
        let (sum, name) = bsd.or_else(|| line.trim().split_once(char::is_whitespace))?;
        (name.trim().trim_start_matches('*').trim_start_matches("./") == file).then_some(sum)
    })
}

fn sum<D: Digest>(reader: &mut dyn Read) -> io::Result<String> {
    let (mut hasher, mut buffer) = (D::new(), vec![0; 1 << 16]);
    while let length @ 1.. = reader.read(&mut buffer)? {
        hasher.update(&buffer[..length]);
    }
    Ok(hex::encode(hasher.finalize()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_checksum_is_found_in_each_form_of_list() {
        for list in ["ab\n", "cd  other\nab  tool\n", "ab *tool", "ab  ./tool", "SHA256 (tool) = ab\n"] {
            assert_eq!(super::listed(list, "tool"), Some("ab"), "{list}");
        }
        assert_eq!(super::listed("ab  other-tool\n", "tool"), None);
    }
}

//! The `checksum` option of `get_url`.

use std::io::{self, Read};
use std::path::Path;

use md5::Md5;
use sha1::{Digest, Sha1};
use sha2::{Sha224, Sha256, Sha384, Sha512};

use super::request::RequestSpec;
use crate::contract::{Args, Context};
use crate::http::url;
use crate::modules::host::target::HostReader;
use crate::value::{Error, ErrorKind, Result};

type ChecksumFn = fn(&mut dyn Read) -> io::Result<String>;

const ALGORITHMS: [(&str, ChecksumFn); 6] = [
    ("md5", hex_digest::<Md5>),
    ("sha1", hex_digest::<Sha1>),
    ("sha224", hex_digest::<Sha224>),
    ("sha256", hex_digest::<Sha256>),
    ("sha384", hex_digest::<Sha384>),
    ("sha512", hex_digest::<Sha512>),
];

/// The checksum that a download must have, and its algorithm.
pub(super) struct Checksum {
    algorithm: (&'static str, ChecksumFn),
    pub expected: String,
}

impl Checksum {
    pub(super) async fn from_args(args: &Args, context: &Context, host: &HostReader) -> Result<Option<Self>> {
        let Some(given) = args.text("checksum").filter(|checksum| !checksum.is_empty()) else { return Ok(None) };
        let (name, value) = given.split_once(':').ok_or_else(|| Error::new("`checksum` must be `algorithm:value`"))?;
        let unknown =
            || Error::of_kind(ErrorKind::Unsupported, format!("runbook does not support a `{name}` checksum"));
        let algorithm =
            ALGORITHMS.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).ok_or_else(unknown)?;
        let value = if value.contains("://") {
            let list = download_list(value.trim(), args, context, host).await?;
            let file = url::file_name(args.required_text("url"));
            let missing = || Error::new(format!("Unable to find a checksum for file '{file}' in the list"));
            find_in_list(&String::from_utf8_lossy(&list), file).ok_or_else(missing)?.into()
        } else {
            value.to_owned()
        };
        let expected = value.replace(|letter: char| !letter.is_alphanumeric(), "").to_lowercase();
        if expected.is_empty() || !expected.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Err(Error::new("The checksum format is invalid"));
        }
        Ok(Some(Self { algorithm, expected }))
    }

    /// Computes the checksum of a file on the controller.
    pub(super) fn compute_on_controller(&self, path: &Path) -> Result<String> {
        let checksum = tokio::task::block_in_place(|| self.algorithm.1(&mut std::fs::File::open(path)?));
        checksum.map_err(|cause| Error::new(format!("cannot read the download: {cause}")))
    }

    /// Computes the checksum of a file on the host. The result is empty if the file cannot be read.
    pub(super) async fn compute_on_host(&self, path: &Path, host: &HostReader) -> Result<String> {
        Ok(host.files().checksums(self.algorithm.0, &[path]).await?.pop().flatten().unwrap_or_default())
    }
}

async fn download_list(url: &str, args: &Args, context: &Context, host: &HostReader) -> Result<Vec<u8>> {
    if let Some(path) = url.strip_prefix("file://") {
        return host.read(path).await;
    }
    let mut response = RequestSpec::new(args, context, url)?.send(host.http_shell()).await?;
    if !response.status.is_success() {
        let error = Error::new(format!("cannot get the list of checksums: {}", response.message()));
        return Err(error.field("status_code", response.status.as_u16()));
    }
    response.bytes().await
}

/// Finds a file's checksum in a list in GNU or BSD format, or in a list that holds one checksum and no name.
fn find_in_list<'a>(list: &'a str, file: &str) -> Option<&'a str> {
    if !list.trim().contains(char::is_whitespace) {
        return Some(list.trim());
    }
    list.lines().find_map(|line| {
        let bsd = line.split_once(" (").and_then(|(_, rest)| rest.rsplit_once(") = ")).map(|(name, sum)| (sum, name));
        let (sum, name) = bsd.or_else(|| line.trim().split_once(char::is_whitespace))?;
        (name.trim().trim_start_matches('*').trim_start_matches("./") == file).then_some(sum)
    })
}

fn hex_digest<D: Digest>(reader: &mut dyn Read) -> io::Result<String> {
    let mut hasher = D::new();
    let mut buffer = vec![0; 1 << 16];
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
            assert_eq!(super::find_in_list(list, "tool"), Some("ab"), "{list}");
        }
        assert_eq!(super::find_in_list("ab  other-tool\n", "tool"), None);
    }
}

//! Parses one `known_hosts` file, and indexes its lines by host name.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;

use crate::ssh::pattern;

/// The marker at the start of a line: none, `@revoked` or `@cert-authority`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum KeyMarker {
    Plain,
    Revoked,
    Authority,
}

pub(crate) struct KnownHostsLine {
    pub number: usize,
    pub marker: KeyMarker,
    /// The public key, in base64.
    pub key: String,
    hosts: HostField,
}

#[derive(Default)]
pub(crate) struct KnownHostsFile {
    lines: Vec<KnownHostsLine>,
    /// For each literal host name, the indices in `lines` of the lines that have it.
    by_name: HashMap<String, Vec<usize>>,
    /// The indices of the lines with hashed names or patterns, which must be matched one by one.
    unindexed: Vec<usize>,
}

/// The first field of a line, which says which hosts the line is for.
enum HostField {
    Patterns(String),
    Hashed(Box<Hmac<Sha1>>, Vec<u8>),
}

impl KnownHostsFile {
    /// Parses a file. Like OpenSSH, this skips lines that are not valid.
    pub(crate) fn parse(text: &str) -> Self {
        let mut file = Self::default();
        let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
        for (index, line) in lines.filter_map(|(line, number)| KnownHostsLine::parse(line, number)).enumerate() {
            match &line.hosts {
                HostField::Patterns(list) if !list.contains(['*', '?', '!']) => {
                    list.split(',')
                        .for_each(|name| file.by_name.entry(name.to_ascii_lowercase()).or_default().push(index));
                }
                _ => file.unindexed.push(index),
            }
            file.lines.push(line);
        }
        file
    }

    /// The lines that match `name`, in the order of the file. `name` must be in lower case.
    pub(crate) fn lines_for<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a KnownHostsLine> {
        let matching = self.unindexed.iter().filter(move |index| self.lines[**index].hosts.matches(name));
        itertools::merge(self.by_name.get(name).into_iter().flatten(), matching).map(|index| &self.lines[*index])
    }
}

impl KnownHostsLine {
    fn parse(line: &str, number: usize) -> Option<Self> {
        let mut words = line.split_whitespace();
        let (marker, field) = match words.next().filter(|first| !first.starts_with('#'))? {
            "@revoked" => (KeyMarker::Revoked, words.next()?),
            "@cert-authority" => (KeyMarker::Authority, words.next()?),
            field => (KeyMarker::Plain, field),
        };
        Some(Self { number, marker, key: words.nth(1)?.into(), hosts: HostField::parse(field)? })
    }
}

impl HostField {
    fn parse(field: &str) -> Option<Self> {
        let Some(rest) = field.strip_prefix("|1|") else { return Some(Self::Patterns(field.into())) };
        let (salt, hash) = rest.split_once('|')?;
        Some(Self::Hashed(new_hmac(&BASE64_STANDARD.decode(salt).ok()?).into(), BASE64_STANDARD.decode(hash).ok()?))
    }

    fn matches(&self, name: &str) -> bool {
        match self {
            Self::Patterns(list) => pattern::list_matches(list.split(','), name),
            Self::Hashed(mac, hash) => Hmac::clone(mac).chain_update(name).verify_slice(hash).is_ok(),
        }
    }
}

/// Whether a line's host field, which is a hash or a list of patterns, matches `name`.
pub fn host_field_matches(field: &str, name: &str) -> bool {
    HostField::parse(field).is_some_and(|names| names.matches(name))
}

pub(super) fn hash_host_name(name: &str, salt: &[u8]) -> String {
    let hash = new_hmac(salt).chain_update(name).finalize().into_bytes();
    format!("|1|{}|{}", BASE64_STANDARD.encode(salt), BASE64_STANDARD.encode(hash))
}

fn new_hmac(salt: &[u8]) -> Hmac<Sha1> {
    Hmac::new_from_slice(salt).expect("HMAC takes a key of any length")
}

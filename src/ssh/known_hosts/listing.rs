//! The lines of one `known_hosts` file, kept so that those of a host are quickly found.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;

use crate::ssh::pattern;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Marker {
    Plain,
    Revoked,
    Authority,
}

pub struct Line {
    pub number: usize,
    pub marker: Marker,
    /// In base64.
    pub key: String,
    names: Names,
}

#[derive(Default)]
pub struct Listing {
    lines: Vec<Line>,
    /// The places in `lines` of those that spell their names out, and of the others.
    by_name: HashMap<String, Vec<usize>>,
    unspelled: Vec<usize>,
}

enum Names {
    Patterns(String),
    Hashed(Box<Hmac<Sha1>>, Vec<u8>),
}

impl Listing {
    /// Lines that cannot be read are passed over, as OpenSSH does.
    pub fn parse(text: &str) -> Self {
        let mut this = Self::default();
        let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
        for (at, line) in lines.filter_map(|(line, number)| Line::parse(line, number)).enumerate() {
            match &line.names {
                Names::Patterns(list) if !list.contains(['*', '?', '!']) => {
                    list.split(',')
                        .for_each(|name| this.by_name.entry(name.to_ascii_lowercase()).or_default().push(at));
                }
                _ => this.unspelled.push(at),
            }
            this.lines.push(line);
        }
        this
    }

    /// The name is in lower case.
    pub fn naming<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Line> {
        let unspelled = self.unspelled.iter().filter(move |at| self.lines[**at].names.include(name));
        itertools::merge(self.by_name.get(name).into_iter().flatten(), unspelled).map(|at| &self.lines[*at])
    }
}

impl Line {
    fn parse(line: &str, number: usize) -> Option<Self> {
        let mut words = line.split_whitespace();
        let (marker, field) = match words.next().filter(|first| !first.starts_with('#'))? {
            "@revoked" => (Marker::Revoked, words.next()?),
            "@cert-authority" => (Marker::Authority, words.next()?),
            field => (Marker::Plain, field),
        };
        Some(Self { number, marker, key: words.nth(1)?.into(), names: Names::parse(field)? })
    }
}

impl Names {
    fn parse(field: &str) -> Option<Self> {
        let Some(rest) = field.strip_prefix("|1|") else { return Some(Self::Patterns(field.into())) };
        let (salt, hash) = rest.split_once('|')?;
        Some(Self::Hashed(salted(&BASE64_STANDARD.decode(salt).ok()?).into(), BASE64_STANDARD.decode(hash).ok()?))
    }

    fn include(&self, name: &str) -> bool {
        match self {
            Self::Patterns(list) => pattern::list_matches(list.split(','), name),
            Self::Hashed(mac, hash) => Hmac::clone(mac).chain_update(name).verify_slice(hash).is_ok(),
        }
    }
}

/// Whether a line's first field, a hash or a list of patterns, stands for that name.
pub fn names(field: &str, name: &str) -> bool {
    Names::parse(field).is_some_and(|names| names.include(name))
}

pub fn hashed(name: &str, salt: &[u8]) -> String {
    let hash = salted(salt).chain_update(name).finalize().into_bytes();
    format!("|1|{}|{}", BASE64_STANDARD.encode(salt), BASE64_STANDARD.encode(hash))
}

fn salted(salt: &[u8]) -> Hmac<Sha1> {
    Hmac::new_from_slice(salt).expect("HMAC takes a key of any length")
}

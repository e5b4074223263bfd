//! `known_hosts`.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use itertools::Itertools;
use sha1::{Digest, Sha1};

use super::draft::Draft;
use super::encoding::Encoding;
use super::options::{Wanted, given};
use super::{FileModule, edit};
use crate::contract::{Args, Context, Param, ParamKind, Plan, Rule, Spec};
use crate::modules::host::target::{Operation, Reader};
use crate::shell::files::{StatResults, WriteOptions};
use crate::ssh::names_host;
use crate::value::{Error, Map, Result};

pub(super) struct KnownHosts;

impl FileModule for KnownHosts {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.known_hosts"],
        summary: "Adds, replaces or removes a host's keys in a `known_hosts` file.",
        params: &[&[
            Param::new("name", ParamKind::Text, "The host, as `[name]:port` if its port is not 22.")
                .aliases(&["host"])
                .required(),
            Param::new(
                "key",
                ParamKind::Text,
                "Whole lines for the file. Without it, `absent` removes all the host's keys.",
            ),
            Param::new("path", ParamKind::Text, "The file to edit.").default("~/.ssh/known_hosts"),
            Param::new("hash_host", ParamKind::Bool, "Write a hash in place of the host's name.").default("false"),
            Param::new("state", ParamKind::Choice(&["absent", "present"]), "Whether the file should have it.")
                .default("present"),
        ]],
        rules: &[Rule::RequiredIf("state", "present", &["key"])],
        returns: &[("path", "The file, beside its attributes and the task's options.")],
        ..Spec::BASE
    };
    type Seen = StatResults;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<StatResults> {
        edit::observe(args, context, host).await
    }

    fn plan(args: &Args, seen: &StatResults) -> Result<Plan<Operation>> {
        let (spot, mut draft) = (seen.entries[0].resolved(), Draft::new(seen));
        let old = Encoding::Utf8.decode(edit::bytes(spot)?.unwrap_or_default())?;
        let new = edited(args, &old).map_err(|error| error.at(args.location("key")))?;
        if new != old {
            draft.file(spot, &Encoding::Utf8.encode(&new)?.into(), &Wanted::default(), &WriteOptions::default())?;
        }
        let mut result: Map = ["name", "key", "hash_host", "state"].into_iter().map(|it| (it, args.get(it))).collect();
        result.insert("path", seen.entries[0].unresolved().path.as_path());
        Ok(draft.describing(spot, result))
    }
}

struct Line<'a> {
    text: &'a str,
    /// Such as `@revoked`.
    marker: Option<&'a str>,
    hosts: &'a str,
    algorithm: &'a str,
    key: &'a str,
}

impl<'a> Line<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let mut words = text.split_whitespace().peekable();
        let marker = words.next_if(|word| word.starts_with('@'));
        let (hosts, algorithm, key) = words.next_tuple()?;
        (!hosts.starts_with('#')).then_some(Self { text, marker, hosts, algorithm, key })
    }

    fn is_hashed(&self) -> bool {
        self.hosts.starts_with("|1|")
    }

    /// The salt comes from the key, so that a plan shows the line that the run writes.
    fn hashed(&self, name: &str) -> String {
        let salt = Sha1::digest(self.key);
        let mac = Hmac::<Sha1>::new_from_slice(&salt).expect("HMAC takes a key of any length");
        let hash = BASE64_STANDARD.encode(mac.chain_update(name).finalize().into_bytes());
        let hosts = format!("|1|{}|{hash}", BASE64_STANDARD.encode(salt));
        let rest = self.text.split_whitespace().skip(1 + usize::from(self.marker.is_some()));
        self.marker.into_iter().chain([hosts.as_str()]).chain(rest).join(" ")
    }
}

fn edited(args: &Args, old: &str) -> Result<String> {
    let name = args.required_text("name").to_lowercase();
    let (is_present, hashes) = (args.text("state") == Some("present"), args.flag("hash_host"));
    let is_for_host = |line: &Line| names_host(line.hosts, &name);
    let keys = args.required_text("key").lines().filter_map(Line::parse).collect_vec();
    if (is_present || given(args, "key").is_some()) && !keys.iter().any(is_for_host) {
        return Err(Error::new(format!("`key` has no line for `{name}`")).hint("write it as `HOST ALGORITHM KEY`"));
    }
    let is_same = |key: &Line, line: &Line| {
        let is_hashed = is_for_host(key) && (hashes || key.is_hashed());
        (key.marker, key.algorithm, key.key) == (line.marker, line.algorithm, line.key)
            && if is_hashed { line.is_hashed() && is_for_host(line) } else { key.hosts == line.hosts }
    };
    let lines = old.lines().filter_map(Line::parse).collect_vec();
    let missing = keys.iter().filter(|key| !is_present || !lines.iter().any(|line| is_same(key, line))).collect_vec();
    // A host has one key of each algorithm. A line with a marker goes only when it is named.
    let is_doomed = |line: &Line| {
        let is_rival = |key: &&Line| key.marker.is_none() && key.algorithm == line.algorithm;
        match keys.iter().any(|key| is_same(key, line)) {
            true => !is_present,
            false => line.marker.is_none() && is_for_host(line) && (keys.is_empty() || missing.iter().any(is_rival)),
        }
    };
    let mut new: String =
        old.split_inclusive('\n').filter(|it| !Line::parse(it).is_some_and(|it| is_doomed(&it))).collect();
    for key in missing.iter().filter(|_| is_present) {
        edit::end_line(&mut new);
        new += &if hashes && is_for_host(key) { key.hashed(&name) } else { key.text.to_owned() };
        new.push('\n');
    }
    Ok(new)
}

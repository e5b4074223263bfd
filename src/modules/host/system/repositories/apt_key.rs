//! The `apt_key` module. It edits keyrings as the files that they are, so it needs neither apt-key nor gpg.

use itertools::Itertools;

use super::key_source::{self, VALIDATE_CERTS_PARAM};
use super::openpgp::{self, PublicKey};
use super::{STATE_PARAM, is_present};
use crate::contract::{Args, Context, Diff, Effect, Module, Param, ParamKind, Plan, Rule, Spec};
use crate::map;
use crate::modules::host::files::system_file::SystemFiles;
use crate::modules::host::system::manager::unsupported;
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::modules::host::target::{HostOperation, HostReader, HostTarget};
use crate::shell::Script;
use crate::shell::files::{PathState, StatRequest};
use crate::value::{Error, Map, Result};

/// Prints the main keyring, and then the others that apt trusts.
const FIND_KEYRINGS: &str = r#"command -v apt-config >/dev/null || { echo 'the host has no apt' >&2; exit 1; }
eval "$(apt-config shell main Dir::Etc::trusted/f parts Dir::Etc::trustedparts/d)"
part main; echo "${main:-/etc/apt/trusted.gpg}"; part parts; echo "${parts:-/etc/apt/trusted.gpg.d}""#;

const SOURCE_OPTIONS: &[&str] = &["data", "file", "keyserver", "url"];

pub(super) struct AptKey;

pub(super) struct Observed {
    /// The keyring that takes new keys, and without the option `keyring` the directory of the others.
    files: SystemFiles,
    /// As the task gave it, or else that of the first key in the source.
    id: String,
    /// The keys of the task's source, if it had to be read. There are none if check mode lacks the file.
    offered: Vec<PublicKey>,
}

impl Module for AptKey {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.apt_key"],
        summary: "Adds a signing key to apt's keyrings, or removes one.",
        params: &[&[
            Param::new(
                "id",
                ParamKind::Text,
                "The key's id or fingerprint. With it, a key that is there is not fetched.",
            ),
            Param::new("url", ParamKind::Text, "Where the host downloads the key."),
            Param::new("data", ParamKind::Text, "The key itself, armored."),
            Param::new("file", ParamKind::Text, "A file on the host that holds the key."),
            Param::new("keyserver", ParamKind::Text, "An HKP server that has the key `id`."),
            Param::new("keyring", ParamKind::Text, "The keyring, in place of those that apt trusts for all sources."),
            STATE_PARAM,
            VALIDATE_CERTS_PARAM,
        ]],
        rules: &[Rule::AtMostOne(SOURCE_OPTIONS), Rule::Requires("keyserver", &["id"])],
        returns: &[
            ("id", "The option of that name, or the id of the source's first key."),
            ("key_id", "The same, in upper case and without `0x`."),
            ("fp", "Its last 16 digits."),
            ("short_id", "Its last 8 digits."),
            ("before", "The ids of the keys and subkeys that were there."),
            ("after", "The same after a change."),
        ],
        ..Spec::BASE
    };
    type Target = HostTarget;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Observed> {
        let requests = if let Some(keyring) = args.non_empty_text("keyring") {
            vec![StatRequest::new(keyring)]
        } else {
            let found = SystemSnapshot::read(host.shell(), Script::new(FIND_KEYRINGS)).await?;
            vec![StatRequest::new(found.text("main")), StatRequest::new(found.text("parts")).with_shallow_listing()]
        };
        let files = SystemFiles::read(args, context, host, requests).await?;
        let given = args.non_empty_text("id");
        let id = given.map(|id| checked_id(id, args)).transpose()?;
        let is_settled = match &id {
            Some(id) => !is_present(args) || has_valid_key(&keyrings(args, &files)?, id),
            None => false,
        };
        let offered = if is_settled { Vec::new() } else { read_source(id.as_deref(), args, context, host).await? };
        let id = given.or_else(|| offered.first()?.ids().next()).unwrap_or_default().to_owned();
        Ok(Observed { files, id, offered })
    }

    fn plan(args: &Args, Observed { files, id: given, offered }: &Observed) -> Result<Plan<HostOperation>> {
        let Some(id) = openpgp::normalize_id(given) else {
            return Ok(Plan { result: map! { "changed" => true }, changes: Vec::new() });
        };
        let old = keyrings(args, files)?;
        let mut new = old.clone();
        let ids = |keyrings: &[Keyring]| {
            let valid = keyrings.iter().flat_map(|keyring| &keyring.keys).filter(|key| !key.has_expired());
            valid
                .flat_map(PublicKey::ids)
                .map(|known| known[if id.len() == 8 { 8 } else { 0 }..].to_owned())
                .collect_vec()
        };
        let mut result = map! {
            "id" => given,
            "key_id" => &id,
            "fp" => openpgp::long_id(&id),
            "short_id" => &id[id.len() - 8..],
            "before" => ids(&old),
        };
        if !is_present(args) {
            for keyring in &mut new {
                keyring.keys.retain(|key| !key.has_id(&id));
            }
        } else if !has_valid_key(&old, &id) {
            if offered.is_empty() {
                result.insert("changed", true);
            }
            new[0].add(offered);
        }
        let mut changes = Vec::new();
        for (index, (old, new)) in old.iter().zip(&new).enumerate().filter(|(_, (old, new))| old.keys != new.keys) {
            let mut planner = files.planner(args);
            if new.keys.is_empty() && index > 0 {
                planner.remove(new.file)?;
            } else {
                // apt reads keyrings as a user without privileges.
                planner.write_bytes(new.file, new.to_bytes(), new.file.node.is_none().then_some(0o644))?;
            }
            for mut change in planner.finish(Map::new()).changes {
                change.effect = Effect::Known(Diff { before: old.summary(), after: new.summary(), ..Diff::default() });
                changes.push(change);
            }
        }
        if !changes.is_empty() {
            result.insert("after", ids(&new));
        }
        Ok(Plan { result, changes })
    }
}

#[derive(Clone)]
struct Keyring<'a> {
    file: &'a PathState,
    keys: Vec<PublicKey>,
}

impl Keyring<'_> {
    /// A key that is there keeps its signatures and revocations, unless it has expired and may have been extended.
    fn add(&mut self, offered: &[PublicKey]) {
        for key in offered {
            let is_outdated = |known: &PublicKey| known.has_expired() || !key.ids().all(|id| known.has_id(id));
            match self.keys.iter_mut().find(|known| known.fingerprint() == key.fingerprint()) {
                Some(known) if is_outdated(known) => known.clone_from(key),
                Some(_) => {}
                None => self.keys.push(key.clone()),
            }
        }
    }

    /// apt tells the two forms apart by the file's name.
    fn to_bytes(&self) -> Vec<u8> {
        let packets = self.keys.iter().flat_map(|key| &key.packets).copied().collect_vec();
        let is_armored = has_extension(self.file, "asc") && !packets.is_empty();
        if is_armored { openpgp::armor(&packets).into() } else { packets }
    }

    fn summary(&self) -> String {
        let line = |key: &PublicKey| {
            format!("{}{}\n", key.fingerprints.join(" "), if key.has_expired() { " (expired)" } else { "" })
        };
        self.keys.iter().map(line).collect()
    }
}

fn has_extension(file: &PathState, extension: &str) -> bool {
    file.path.extension().is_some_and(|found| found == extension)
}

/// The first is the one that takes new keys. Like apt, this passes over any other that it cannot read.
fn keyrings<'a>(args: &Args, files: &'a SystemFiles) -> Result<Vec<Keyring<'a>>> {
    let read = |file: &'a PathState| {
        let bytes = if file.node.is_some() { key_source::content(file)? } else { &[] };
        let keys = openpgp::parse(bytes)
            .map_err(|_| unsupported(format!("the format of the keyring `{}`", file.path.display())))?;
        Ok::<_, Error>(Keyring { file, keys })
    };
    let mut keyrings = vec![read(files.file(0))?];
    if args.non_empty_text("keyring").is_none() {
        let others = files.listed(1).filter(|file| has_extension(file, "gpg") || has_extension(file, "asc"));
        keyrings.extend(others.filter_map(|file| read(file).ok()));
    }
    Ok(keyrings)
}

fn has_valid_key(keyrings: &[Keyring], id: &str) -> bool {
    keyrings.iter().flat_map(|keyring| &keyring.keys).any(|key| key.has_id(id) && !key.has_expired())
}

fn checked_id(id: &str, args: &Args) -> Result<String> {
    let invalid = || Error::new("Invalid key_id: `id` must be 8, or at least 16, hexadecimal digits");
    openpgp::normalize_id(id).ok_or_else(|| invalid().at(args.location("id")))
}

async fn read_source(id: Option<&str>, args: &Args, context: &Context, host: &HostReader) -> Result<Vec<PublicKey>> {
    let given = SOURCE_OPTIONS.iter().find_map(|option| Some((*option, args.non_empty_text(option)?)));
    let (option, source) =
        given.ok_or_else(|| Error::new("No key to add: one of `data`, `file`, `keyserver` and `url` is needed"))?;
    let data = match option {
        "data" => Some(source.into()),
        "keyserver" => key_source::read(&lookup_url(source, id.unwrap_or_default())?, args, context, host).await?,
        _ => key_source::read(source, args, context, host).await?,
    };
    let Some(data) = data else { return Ok(Vec::new()) };
    let mut keys = key_source::parse(&data, args, option)?;
    let Some(id) = id else { return Ok(keys) };
    if !keys.iter().any(|key| key.has_id(id)) {
        let found = keys.iter().map(PublicKey::fingerprint).join(", ");
        return Err(Error::new(format!("`{option}` does not hold the key {id}, but {found}")).at(args.location("id")));
    }
    // Anyone may upload to a keyserver, and the connection to it is often plain HTTP.
    keys.retain(|key| option != "keyserver" || key.has_id(id));
    Ok(keys)
}

/// The address at which an HKP server has the key.
fn lookup_url(server: &str, id: &str) -> Result<String> {
    let (scheme, rest) = server.split_once("://").unwrap_or(("hkp", server));
    let authority = rest.split('/').next().unwrap_or_default();
    let has_port = authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let (scheme, port) = match scheme {
        "hkp" if !has_port => ("http", ":11371"),
        "hkp" | "http" => ("http", ""),
        "hkps" | "https" => ("https", ""),
        other => return Err(unsupported(format!("a keyserver that speaks `{other}`"))),
    };
    Ok(format!("{scheme}://{authority}{port}/pks/lookup?op=get&options=mr&search=0x{id}"))
}

//! `authorized_key`.

use std::path::Path;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::draft::{Draft, Times};
use super::encoding::Encoding;
use super::mode::Mode;
use super::options::{Wanted, given};
use super::{FileModule, LARGEST_EDITED, edit};
use crate::contract::{Args, Context, Param, ParamKind, Plan, Spec};
use crate::modules::host::target::{Operation, Reader};
use crate::shell::files::{StatRequest, StatResults, WriteOptions};
use crate::value::{Error, Map, Result};

pub(super) struct AuthorizedKey;

const OWN: &[Param] = &[
    Param::new("user", ParamKind::Text, "The user whose keys they are.").required(),
    Param::new("key", ParamKind::Text, "Public keys, one a line, or a URL from which the host gets them.").required(),
    Param::new("path", ParamKind::Text, "The file to edit. By default `.ssh/authorized_keys` in the user's home."),
    Param::new("state", ParamKind::Choice(&["absent", "present"]), "Whether the file should have them.")
        .default("present"),
    Param::new("exclusive", ParamKind::Bool, "Remove all other lines.").default("false"),
    Param::new("key_options", ParamKind::Text, "The options to put before each key."),
    Param::new("comment", ParamKind::Text, "The comment to put after each key, in place of its own."),
    Param::new("manage_dir", ParamKind::Bool, "Make the file's folder, and keep it private to the user.")
        .default("true"),
    Param::new("follow", ParamKind::Bool, "Write to where a link at `path` leads, and keep the link.").default("false"),
    Param::new("validate_certs", ParamKind::Bool, "Check the certificate of an `https` URL.").default("true"),
];

pub(super) struct Seen {
    /// The file, and its folder.
    survey: StatResults,
    keys: String,
}

impl FileModule for AuthorizedKey {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.posix.authorized_key"],
        summary: "Adds or removes the SSH keys with which a user may log in.",
        params: &[OWN],
        returns: &[("keyfile", "The path of the file, beside the task's options.")],
        ..Spec::BASE
    };
    type Seen = Seen;

    async fn observe(args: &Args, _: &Context, host: &Reader) -> Result<Seen> {
        let [file, folder] = match given(args, "path") {
            None => [".ssh/authorized_keys", ".ssh"].map(StatRequest::in_home),
            Some(path) => {
                let path = host.expand(path).await?;
                let folder = Path::new(&path).parent().filter(|it| !it.as_os_str().is_empty());
                [Path::new(&path), folder.unwrap_or(Path::new("."))].map(StatRequest::literal)
            }
        };
        let looks = [file.with_content(LARGEST_EDITED), folder];
        let survey = host.files().stat(&looks, args.text("user"), None).await?;
        let keys = keys(args, host).await.map_err(|error| error.at(args.location("key")))?;
        Ok(Seen { survey, keys })
    }

    fn plan(args: &Args, Seen { survey, keys }: &Seen) -> Result<Plan<Operation>> {
        let user = survey.user(args.required_text("user")).map_err(|error| error.at(args.location("user")))?;
        let (file, folder, mut draft) = (&survey.entries[0], &survey.entries[1], Draft::new(survey));
        let old = Encoding::Utf8.decode(edit::bytes(file.resolved())?.unwrap_or_default())?;
        let new = edited(args, keys, &old).map_err(|error| error.at(args.location("key")))?;
        let mut result: Map = OWN.iter().map(|param| (param.name, args.get(param.name))).collect();
        result.insert("keyfile", file.unresolved().path.as_path());
        if file.unresolved().path.as_os_str().is_empty() {
            if user.id.is_some() {
                return Err(Error::new(format!("`{}` has no home", user.name)).at(args.location("user")));
            }
            // In check mode: an earlier task may make the user.
            result.insert("changed", new.is_some());
            return Ok(draft.finish(result));
        }
        let spot = if args.flag("follow") { file.resolved() } else { file.unresolved() };
        if let Some(new) = new {
            let is_private =
                file.resolved().node.as_ref().is_some_and(|it| !it.owner.is_same(&user) && it.mode & 0o004 == 0);
            if is_private && spot.link_target().is_some() {
                return Err(spot.error("is a link to a file of another user, and is not replaced by a copy of that"));
            }
            let group = survey.primary_gid.map(|id| id.to_string());
            let private =
                |bits| Wanted { mode: Some(Mode::Exact(bits)), owner: Some(user.name.clone()), group: group.clone() };
            if args.flag("manage_dir") {
                draft.folder(folder.resolved(), &private(0o700), &Times::default())?;
                let managed = if args.flag("follow") { folder.resolved() } else { folder.unresolved() };
                draft.attributes([managed], &private(0o700), &Times::default())?;
            }
            draft.folders_above(spot, &Wanted::default())?;
            draft.file(spot, &Encoding::Utf8.encode(&new)?.into(), &private(0o600), &WriteOptions::default())?;
        }
        Ok(if given(args, "path").is_some() { draft.describing(spot, result) } else { draft.finish(result) })
    }
}

async fn keys(args: &Args, host: &Reader) -> Result<String> {
    let key = args.required_text("key");
    let bytes = if let Some(path) = key.strip_prefix("file://") {
        let survey = host.files().stat(&[StatRequest::new(path).with_content(LARGEST_EDITED)], None, None).await?;
        let spot = survey.entries[0].resolved();
        edit::bytes(spot)?.ok_or_else(|| edit::missing(spot))?.to_vec()
    } else if key.starts_with("http://") || key.starts_with("https://") {
        host.files().download(key.trim(), args.flag("validate_certs")).await?
    } else {
        return Ok(key.to_owned());
    };
    Encoding::Utf8.decode(&bytes)
}

#[derive(Clone, Copy)]
struct Key<'a> {
    options: &'a str,
    algorithm: &'a str,
    data: &'a str,
    comment: &'a str,
}

impl<'a> Key<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        static LINE: LazyLock<Regex> = LazyLock::new(|| {
            let line = r#"^((?:[^\s"]|"(?:\\.|[^"\\])*")+\s+)??((?:ssh|ecdsa|sk|rsa|webauthn)-\S+)\s+(\S+)\s*(.*)$"#;
            Regex::new(line).expect("the pattern is valid")
        });
        let found = LINE.captures(line.trim()).filter(|_| !line.trim().starts_with('#'))?;
        let [options, algorithm, data, comment] =
            [1, 2, 3, 4].map(|at| found.get(at).map_or("", |it| it.as_str().trim()));
        Some(Self { options, algorithm, data, comment })
    }

    fn options(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        static OPTION: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(?:[^,"]|"(?:\\.|[^"\\])*")+"#).expect("the pattern is valid"));
        OPTION.find_iter(self.options).map(|found| found.as_str().trim())
    }

    fn is(&self, other: &Self) -> bool {
        (self.algorithm, self.data) == (other.algorithm, other.data)
            && self.comment.split_whitespace().eq(other.comment.split_whitespace())
            && self.options().sorted().eq(other.options().sorted())
    }

    fn line(&self) -> String {
        let line = format!("{} {} {} {}\n", self.options().join(","), self.algorithm, self.data, self.comment);
        line.trim_start().to_owned()
    }
}

/// The new text, if the keys are not as they should be.
fn edited(args: &Args, given: &str, old: &str) -> Result<Option<String>> {
    let [options, comment] = ["key_options", "comment"].map(|name| args.text(name).map(str::trim));
    if [options, comment].iter().flatten().any(|text| text.contains('\n')) {
        return Err(Error::new("`key_options` and `comment` cannot hold a line break"));
    }
    if options.is_some_and(|options| Key::parse(&format!("{} ssh-rsa A", options.replace(", ", ","))).is_none()) {
        return Err(Error::new("`key_options` has a quote that is not closed, or a space outside quotes"));
    }
    let mut keys = Vec::new();
    for (number, line) in
        (1..).zip(given.lines().map(str::trim)).filter(|it| !it.1.is_empty() && !it.1.starts_with('#'))
    {
        // The line is not shown, since a private key may have been given by mistake.
        let key = Key::parse(line).ok_or_else(|| Error::new(format!("line {number} of `key` is not a public key")))?;
        keys.retain(|earlier: &Key| earlier.data != key.data);
        keys.push(Key { options: options.unwrap_or(key.options), comment: comment.unwrap_or(key.comment), ..key });
    }
    let is_present = args.text("state") == Some("present");
    let stays =
        |line: &&str| match Key::parse(line).and_then(|it| Some((keys.iter().find(|key| key.data == it.data)?, it))) {
            Some((wanted, found)) => is_present && wanted.is(&found),
            None => !(is_present && args.flag("exclusive")),
        };
    let kept = old.lines().filter(stays).collect_vec();
    let is_kept = |key: &Key| kept.iter().filter_map(|line| Key::parse(line)).any(|found| found.is(key));
    let added = keys.iter().filter(|key| is_present && !is_kept(key)).map(Key::line).collect_vec();
    if added.is_empty() && kept.len() == old.lines().count() {
        return Ok(None);
    }
    let tidy = |line: &&str| Key::parse(line).map_or_else(|| format!("{line}\n"), |key| key.line());
    Ok(Some(kept.iter().map(tidy).chain(added).collect()))
}

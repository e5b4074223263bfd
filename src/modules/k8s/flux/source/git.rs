//! GitRepository.

use std::path::Path;
use std::sync::Arc;

use russh::keys::decode_secret_key;
use russh::keys::ssh_key::LineEnding;
use serde_json::json;

use super::access::{Access, with_variables};
use super::artifact::{Artifact, confined, files_under, joined, list_checkout, without_ignored};
use super::cache::{Download, download};
use super::declaration::{Source, suspended};
use super::schema::{given, required};
use super::scratch::Scratch;
use super::verify::Verification;
use super::{GIT_REPOSITORY, fetch_for};
use crate::cluster::{Json, items, text};
use crate::contract::Context;
use crate::controller::run_blocking;
use crate::modules::k8s::app::{WorkTree, hide_url_credentials, local_revision, temporary_file_error};
use crate::modules::k8s::flux::environment::FluxEnvironment;
use crate::modules::k8s::flux::object::ObjectId;
use crate::text::VersionRanges;
use crate::value::{Error, Result};

/// Flux takes each file as it is stored, whatever the repository's attributes and the user's settings say.
const UNCONVERTED: &str = "* -text -filter -ident -working-tree-encoding\n";

pub(super) async fn fetch(
    environment: &FluxEnvironment<'_>,
    source: &Source,
    chain: &[ObjectId],
) -> Result<Arc<Artifact>> {
    let spec = source.spec();
    let (directory, revision) = match &source.local {
        Some(path) if items(&spec["include"]).is_empty() => return Artifact::checkout(environment, path, spec).await,
        Some(path) => (path.clone(), None),
        None => clone(environment, source).await.map(|clone| (clone.path.clone(), Some(clone.revision.clone())))?,
    };
    let mut included = Vec::new();
    for include in items(&spec["include"]) {
        let name = required(&include["repository"]["name"], "spec.include[].repository.name")?;
        let id = ObjectId::new(GIT_REPOSITORY, &source.object.id.namespace, name);
        included.push((include, name, fetch_for(environment, &id, chain).await?));
    }
    let identities: Vec<_> = included.iter().map(|(_, _, artifact)| artifact.identity()).collect();
    let key = json!(["git", directory.to_string_lossy(), spec, identities]);
    let assemble = async {
        let revision = match revision {
            Some(revision) => revision,
            None => local_revision(&directory, environment.context).await,
        };
        let mut files = run_blocking(|| list_checkout(&directory, spec))?;
        for (include, name, artifact) in &included {
            let from = confined(Path::new(text(&include["fromPath"])));
            let to = confined(Path::new(given(&include["toPath"]).unwrap_or(name)));
            let mut found = files_under(&artifact.files, &from).peekable();
            if found.peek().is_none() {
                return Err(Error::new(format!("the included `{name}` has nothing at `{}`", from.display())));
            }
            files.extend(found.map(|(inner, file)| (joined(&to, inner), file.clone())));
        }
        Artifact::assemble(&without_ignored(files, spec)?.0, revision, source.local.is_some())
    };
    environment.sources.artifacts.get(&key, assemble).await
}

async fn clone(environment: &FluxEnvironment<'_>, source: &Source) -> Result<Arc<Download>> {
    let (spec, shown) = (source.spec(), hide_url_credentials(source.url(), environment.context));
    if !["https://", "http://", "ssh://"].iter().any(|scheme| shown.starts_with(scheme)) {
        return Err(Error::new(format!("`spec.url` must start with `https://`, `http://` or `ssh://`, not `{shown}`"))
            .hint("a local repository goes in `repos`"));
    }
    if source.object.is_suspended() && given(&spec["ref"]["commit"]).is_none() {
        return Err(suspended("pin it with `ref.commit`"));
    }
    let verification = Verification::read(environment, source, &spec["verify"]).await?;
    let wanted = json!(["git", spec["ref"], spec["recurseSubmodules"], verification]);
    let work = |access: Access| async move {
        let context = authenticated(environment.context, source.url(), &access)?;
        let late = |_| Error::new(format!("it took longer than its `timeout` of {:?}", access.timeout));
        let cloned = tokio::time::timeout(access.timeout, check_out(source, verification.as_ref(), &context)).await;
        cloned.map_err(late).flatten().map_err(|error| error.context(format!("cannot fetch {shown}")))
    };
    download(environment, source, wanted, work).await
}

async fn check_out(source: &Source, verification: Option<&Verification>, context: &Context) -> Result<Download> {
    let reference = &source.spec()["ref"];
    let tree = WorkTree::new(source.url(), context).await?;
    let info = tree.directory.join(".git/info");
    let written = std::fs::create_dir_all(&info).and_then(|()| std::fs::write(info.join("attributes"), UNCONVERTED));
    written.map_err(temporary_file_error)?;
    let selected = select(&tree, reference).await?;
    if let Some(name) = &selected {
        let invalid = |_| Error::new(format!("`{name}` is not the name of a Git reference"));
        tree.git(&["check-ref-format", "--allow-onelevel", name]).await.map_err(invalid)?;
    }
    let commit = match (given(&reference["commit"]), &selected) {
        (Some(commit), branch) => check_out_commit(&tree, commit, branch.as_deref()).await?,
        (None, name) => tree.check_out(name.as_deref().unwrap_or_default()).await?,
    };
    if let Some(verification) = verification {
        let tag = selected.as_deref().and_then(|name| name.strip_prefix("refs/tags/"));
        verification.check_git(&tree, tag, context).await?;
    }
    if source.spec()["recurseSubmodules"] == true {
        tree.check_out_submodules().await?;
    }
    let is_whole = given(&reference["name"]).is_some() && given(&reference["commit"]).is_none();
    let name = selected.as_deref().and_then(|name| if is_whole { Some(name) } else { name.splitn(3, '/').last() });
    let revision = name.map_or(format!("sha1:{commit}"), |name| format!("{name}@sha1:{commit}"));
    Ok(Download { path: tree.directory, revision, _scratch: Scratch::adopt(tree.scratch)? })
}

/// The name of the Git reference that `ref` selects. With a commit, it is the branch that must hold the commit, if any.
async fn select(tree: &WorkTree<'_>, reference: &Json) -> Result<Option<String>> {
    let [commit, name, range, tag, branch] =
        ["commit", "name", "semver", "tag", "branch"].map(|field| given(&reference[field]));
    Ok(match (commit, name, range, tag) {
        (Some(_), ..) => branch.map(|branch| format!("refs/heads/{branch}")),
        (_, Some(name), ..) => Some(name.into()),
        (_, _, Some(range), _) => {
            let ranges = VersionRanges::parse(range)?;
            let listed = tree.git(&["ls-remote", "--tags", "--refs", "origin"]).await?;
            let tags = listed.lines().filter_map(|line| Some(line.split_once("\trefs/tags/")?.1));
            let highest = ranges.highest(tags.map(|tag| (tag, format!("refs/tags/{tag}"))));
            Some(highest.ok_or_else(|| Error::new(format!("it has no tag in the range `{range}`")))?)
        }
        (.., Some(tag)) => Some(format!("refs/tags/{tag}")),
        _ => Some(format!("refs/heads/{}", branch.unwrap_or("master"))),
    })
}

async fn check_out_commit(tree: &WorkTree<'_>, commit: &str, branch: Option<&str>) -> Result<String> {
    if commit.len() != 40 || hex::decode(commit).is_err() {
        return Err(Error::new(format!("`spec.ref.commit` must be a commit's whole id, not `{commit}`")));
    }
    let Some(branch) = branch else { return tree.check_out(commit).await };
    tree.git(&["fetch", "--quiet", "--no-tags", "--", "origin", branch]).await?;
    let elsewhere = |_| Error::new(format!("the commit {commit} is not in `{branch}`"));
    tree.git(&["merge-base", "--is-ancestor", commit, "FETCH_HEAD"]).await.map_err(elsewhere)?;
    tree.git(&["checkout", "--quiet", "--detach", commit]).await.map(|_| commit.to_lowercase())
}

/// The task's context, with the variables that give Git the source's credentials.
fn authenticated(context: &Context, url: &str, access: &Access) -> Result<Context> {
    let mut variables: Vec<(String, String)> = Vec::new();
    if url.starts_with("ssh://") {
        variables.extend(ssh_command(access)?.map(|command| ("GIT_SSH_COMMAND".into(), command)));
    } else {
        let tls = &access.tls;
        let files = [("GIT_SSL_CAINFO", &tls.ca), ("GIT_SSL_CERT", &tls.certificate), ("GIT_SSL_KEY", &tls.key)];
        variables.extend(files.into_iter().filter_map(|(name, file)| Some((name.into(), file.clone()?))));
        let basic = access.password()?.map(|password| format!("Basic {}", password.to_base64()));
        let bearer = access.value("bearerToken").map(|token| format!("Bearer {}", token.trim()));
        if let Some(authorization) = bearer.or(basic) {
            let server =
                url::Url::parse(url).map_err(|cause| Error::new(format!("`spec.url` is not valid: {cause}")))?;
            // The header goes to this server only, and not to a submodule's. An empty value drops the user's own.
            let header = format!("http.{}/.extraHeader", server.origin().ascii_serialization());
            let settings = [
                (header.clone(), String::new()),
                (header, format!("Authorization: {authorization}")),
                ("credential.helper".into(), String::new()),
            ];
            let first =
                context.env("GIT_CONFIG_COUNT").and_then(|count| count.parse::<u16>().ok()).map_or(0, usize::from);
            variables.push(("GIT_CONFIG_COUNT".into(), (first + settings.len()).to_string()));
            for (number, (key, value)) in (first..).zip(settings) {
                variables.push((format!("GIT_CONFIG_KEY_{number}"), key));
                variables.push((format!("GIT_CONFIG_VALUE_{number}"), value));
            }
        }
    }
    Ok(with_variables(context, variables))
}

/// The `ssh` that uses only the Secret's key, and trusts only its host keys.
fn ssh_command(access: &Access) -> Result<Option<String>> {
    let Some(identity) = access.value("identity") else { return Ok(None) };
    let known_hosts = access.value("known_hosts").ok_or_else(|| access.invalid("has no `known_hosts`"))?;
    // Flux writes keys as PKCS #8, which OpenSSH does not read for every algorithm.
    let unreadable = |cause: &dyn std::fmt::Display| access.invalid(&format!("has an unreadable `identity`: {cause}"));
    let key = decode_secret_key(&identity, None)
        .or_else(|_| decode_secret_key(&identity, access.value("password").as_deref()));
    let key =
        key.map_err(|cause| unreadable(&cause))?.to_openssh(LineEnding::LF).map_err(|cause| unreadable(&cause))?;
    let key = access.scratch.write_for_program("identity", key.as_bytes())?;
    let known_hosts = access.scratch.write_for_program("known_hosts", known_hosts.as_bytes())?;
    let options = [
        &format!("IdentityFile=\"{key}\""),
        &format!("UserKnownHostsFile=\"{known_hosts}\""),
        "GlobalKnownHostsFile=/dev/null",
        "StrictHostKeyChecking=yes",
        "IdentitiesOnly=yes",
        "BatchMode=yes",
        "ControlPath=none",
    ];
    let words = ["ssh"].into_iter().chain(options.into_iter().flat_map(|option| ["-o", option]));
    shlex::try_join(words).map(Some).map_err(|cause| Error::new(format!("cannot start `ssh`: {cause}")))
}

//! `verify`: checks the signatures of Git's commits and tags with Git, and those of OCI artifacts with Cosign.

use itertools::Itertools;
use serde::Serialize;

use super::access::{Access, with_variables};
use super::declaration::Source;
use super::schema::given;
use super::scratch::Scratch;
use crate::cluster::{Json, items};
use crate::contract::Context;
use crate::modules::k8s::app::{WorkTree, run_program};
use crate::modules::k8s::flux::environment::{Data, FluxEnvironment};
use crate::modules::k8s::gitops::fields::unsupported;
use crate::oci::ImageReference;
use crate::value::{Error, Result};

/// With this, Cosign does not download Sigstore's roots, which a public key does not need.
const NO_ROOTS: &str = r#"{"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}"#;

/// What a signature must satisfy.
#[derive(Serialize)]
pub(super) struct Verification {
    settings: Json,
    /// The public keys in `secretRef`.
    keys: Option<Data>,
}

impl Verification {
    /// `settings` is a `verify`, whose Secret is in the namespace of `source`.
    pub(super) async fn read(
        environment: &FluxEnvironment<'_>,
        source: &Source,
        settings: &Json,
    ) -> Result<Option<Self>> {
        if settings.is_null() {
            return Ok(None);
        }
        if settings["provider"] == "notation" {
            return Err(unsupported("verify.provider: notation"));
        }
        let keys = match source.secret(&settings["secretRef"]) {
            Some(id) => Some(environment.required_data(&id).await?),
            None => None,
        };
        Ok(Some(Self { settings: settings.clone(), keys }))
    }

    /// Checks what has just been fetched and checked out. `tag` is the tag that was fetched, if it was one.
    pub(super) async fn check_git(&self, tree: &WorkTree<'_>, tag: Option<&str>, context: &Context) -> Result<()> {
        let keys = self.keys.as_ref().ok_or_else(|| Error::new("`spec.verify.secretRef` is missing"))?;
        // Git gets a key ring and a list of signers of its own, so that the user's keys do not count.
        let home = Scratch::new()?;
        let context = with_variables(context, vec![("GNUPGHOME".into(), home.path.display().to_string())]);
        home.write("gpg.conf", b"no-autostart\n")?;
        let mut signers = String::new();
        for (name, key) in keys {
            if name.ends_with(".sshpub") {
                let lines = String::from_utf8_lossy(key);
                let lines = lines.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
                signers += &lines.format_with("", |line, write| write(&format_args!("* {line}\n"))).to_string();
            } else {
                let file = home.write_for_program("key", key)?;
                let imported =
                    run_program("gpg", &["--batch", "--quiet", "--import", &file], &home.path, &context).await;
                imported.map_err(|error| error.context(format!("cannot read the public key `{name}`")))?;
            }
        }
        let signers = format!("gpg.ssh.allowedSignersFile={}", home.write_for_program("signers", signers.as_bytes())?);
        let mode = given(&self.settings["mode"]).unwrap_or("HEAD");
        let mut checks = Vec::new();
        if mode.starts_with("Tag") {
            let tag = tag.ok_or_else(|| Error::new(format!("`spec.verify.mode: {mode}` needs a `ref` to a tag")))?;
            checks.push(("verify-tag", "FETCH_HEAD", format!("the tag `{tag}`")));
        }
        if mode != "Tag" {
            checks.push(("verify-commit", "HEAD", "the commit".into()));
        }
        for (command, object, name) in checks {
            let words =
                ["-c", &signers, "-c", "gpg.minTrustLevel=undefined", "-c", "gpg.openpgp.program=gpg", command, object];
            run_program("git", &words, &tree.directory, &context)
                .await
                .map_err(|cause| unsigned(&name, &cause.message))?;
        }
        Ok(())
    }

    /// Checks the signature of the manifest with this digest. One of the keys, or one of the identities, must fit.
    pub(super) async fn check_oci(
        &self,
        (image, digest): (&ImageReference<'_>, &str),
        is_plain_http: bool,
        access: &Access,
        context: &Context,
    ) -> Result<()> {
        let scratch = Scratch::new()?;
        let credentials = access.registry_login(image.host, context)?.find(image.host, context.controller())?;
        let config = credentials.map_or("{}".into(), |found| found.to_docker_config(image.host).to_string());
        scratch.write("config.json", config.as_bytes())?;
        let context = with_variables(context, vec![("DOCKER_CONFIG".into(), scratch.path.display().to_string())]);
        let tls = &access.tls;
        let files = [("cacert", &tls.ca), ("client-cert", &tls.certificate), ("client-key", &tls.key)];
        let mut common = vec!["verify".into(), format!("--allow-http-registry={is_plain_http}")];
        common.extend(files.iter().filter_map(|(name, file)| Some(format!("--registry-{name}={}", file.as_ref()?))));
        let (reference, mut causes) = (format!("{}@{digest}", image.name), Vec::new());
        for signer in self.signer_flags(&scratch)? {
            let words = common.iter().chain(&signer).map(String::as_str).chain(["--", &reference]).collect_vec();
            match run_program("cosign", &words, &scratch.path, &context).await {
                Ok(_) => return Ok(()),
                Err(error) if error.message.starts_with("cannot run") => {
                    return Err(error.hint("`verify` needs Cosign 3 on `PATH` (https://docs.sigstore.dev)"));
                }
                Err(error) => causes.push(error.message.lines().last().unwrap_or_default().to_owned()),
            }
        }
        Err(unsigned(&reference, &causes.iter().unique().join("; ")))
    }

    /// Cosign's flags for each signer that is trusted.
    fn signer_flags(&self, scratch: &Scratch) -> Result<Vec<Vec<String>>> {
        let Some(keys) = &self.keys else {
            let flags = |identity: &Json| {
                let [issuer, subject] = ["issuer", "subject"].map(|field| given(&identity[field]).unwrap_or(".*"));
                vec![
                    format!("--certificate-oidc-issuer-regexp={issuer}"),
                    format!("--certificate-identity-regexp={subject}"),
                ]
            };
            // Without `matchOIDCIdentity`, Flux accepts every identity that Sigstore has certified.
            return Ok(match items(&self.settings["matchOIDCIdentity"]) {
                [] => vec![flags(&Json::Null)],
                identities => identities.iter().map(flags).collect(),
            });
        };
        let roots = format!("--trusted-root={}", scratch.write_for_program("roots.json", NO_ROOTS.as_bytes())?);
        let mut signers = Vec::new();
        for (number, (_, key)) in keys.iter().filter(|(name, _)| name.ends_with(".pub")).enumerate() {
            // Flux does not consult the transparency log about a key.
            let key = format!("--key={}", scratch.write_for_program(&format!("{number}.pub"), key)?);
            signers.push(vec![key, "--insecure-ignore-tlog".into(), roots.clone()]);
        }
        if signers.is_empty() {
            return Err(Error::new("the Secret in `verify.secretRef` has no key whose name ends in `.pub`"));
        }
        Ok(signers)
    }
}

fn unsigned(what: &str, cause: &str) -> Error {
    let error = Error::new(format!("{what} has no signature that `verify` trusts"));
    if cause.is_empty() { error } else { Error::new(cause).context(&error.message) }
}

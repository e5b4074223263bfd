//! Reads a Kustomization's `decryption`, whose Secret gives keys in addition to those of the controller.

use super::environment::{Data, FluxEnvironment, missing};
use super::object::FluxObject;
use crate::cluster::{Json, text};
use crate::controller::{Secrets, SopsKeys};
use crate::modules::k8s::decryption::Decryptor;
use crate::modules::k8s::gitops::fields::{parse_yaml, reject_unknown_fields, scalar_text, unsupported};
use crate::value::{Error, Result};

/// The fields of `sops.aws-kms` and `sops.azure-kv`, each with the variable in which the `sops` program takes it.
const AWS_FIELDS: &[(&str, &str)] = &[
    ("aws_access_key_id", "AWS_ACCESS_KEY_ID"),
    ("aws_secret_access_key", "AWS_SECRET_ACCESS_KEY"),
    ("aws_session_token", "AWS_SESSION_TOKEN"),
];
const AZURE_FIELDS: &[(&str, &str)] = &[
    ("tenantId", "AZURE_TENANT_ID"),
    ("tenant", "AZURE_TENANT_ID"),
    ("clientId", "AZURE_CLIENT_ID"),
    ("appId", "AZURE_CLIENT_ID"),
    ("clientSecret", "AZURE_CLIENT_SECRET"),
    ("password", "AZURE_CLIENT_SECRET"),
    ("clientCertificatePassword", "AZURE_CLIENT_CERTIFICATE_PASSWORD"),
    ("clientCertificateSendChain", "AZURE_CLIENT_SEND_CERTIFICATE_CHAIN"),
    ("authorityHost", "AZURE_AUTHORITY_HOST"),
];

/// The Secret of `secretRef` may be absent, as on an empty cluster. That matters only if a key is missing.
pub(super) async fn decryptor(environment: &FluxEnvironment<'_>, kustomization: &FluxObject) -> Result<Decryptor> {
    let mut decryptor = Decryptor::new(environment.context);
    decryptor.decrypts_config_maps = false;
    let given = &kustomization.spec()["decryption"];
    reject_unknown_fields(given, "spec.decryption", &["provider", "secretRef"])?;
    reject_unknown_fields(&given["secretRef"], "spec.decryption.secretRef", &["name"])?;
    if !given.is_null() && given["provider"] != "sops" {
        return Err(unsupported(&format!("spec.decryption.provider: {}", scalar_text(&given["provider"]))));
    }
    if !given["secretRef"].is_null() {
        let id = kustomization.reference(&given["secretRef"], "decryption.secretRef", "Secret")?;
        match environment.data(&id).await? {
            Some(data) => add_keys(&data, &mut decryptor.keys, environment.context.secrets())
                .map_err(|error| error.context(format!("the {id}")))?,
            None => decryptor.pending_keys = Some(missing(&id)),
        }
    }
    Ok(decryptor)
}

/// Flux ignores an entry with any other name.
fn add_keys(data: &Data, keys: &mut SopsKeys, secrets: &Secrets) -> Result<()> {
    for (name, content) in data {
        let written = String::from_utf8_lossy(content);
        let mut set = |variable: &str, value: &str| {
            secrets.add(value);
            keys.environment.insert(variable.into(), value.trim().into());
        };
        let mut set_fields = |fields: &[(&str, &str)]| -> Result<Json> {
            // The parser's own error would show a line of the credentials.
            let parsed = parse_yaml(name, &written).ok().filter(Json::is_object);
            let parsed = parsed.ok_or_else(|| Error::new(format!("`{name}` is not a mapping in YAML or JSON")))?;
            for (field, variable) in fields.iter().filter(|(field, _)| !parsed[field].is_null()) {
                set(variable, &scalar_text(&parsed[field]));
            }
            Ok(parsed)
        };
        match name.as_str() {
            "sops.aws-kms" => {
                let given = set_fields(AWS_FIELDS)?;
                // A token of the controller's own credentials would not fit these.
                if given["aws_session_token"].is_null() {
                    set("AWS_SESSION_TOKEN", "");
                }
            }
            "sops.azure-kv" => {
                if let certificate @ Json::String(_) = &set_fields(AZURE_FIELDS)?["clientCertificate"] {
                    keys.credential_files.push(("AZURE_CLIENT_CERTIFICATE_PATH".into(), text(certificate).into()));
                }
            }
            "sops.gcp-kms" => set("GOOGLE_CREDENTIALS", &written),
            "sops.vault-token" => set("VAULT_TOKEN", &written),
            _ if name.ends_with(".agekey") => keys.age_identities.push(written.to_string()),
            _ if name.ends_with(".asc") => keys.pgp_keyrings.push(content.clone()),
            _ => {}
        }
    }
    Ok(())
}

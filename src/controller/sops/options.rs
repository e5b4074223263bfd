//! The options that the plugins of `community.sops` share, and the indentation that `.sops.yaml` asks for.

use std::path::PathBuf;

use super::SopsKeys;
use crate::controller::Controller;
use crate::controller::config::{self, Setting};
use crate::value::sops::Indentation;
use crate::value::{Error, Result, Value};

/// Each option's name and setting, and the variable in which SOPS takes it, if there is one.
const OPTIONS: [(&str, &Setting, &str); 11] = [
    ("age_key", config::SOPS_AGE_KEY, "SOPS_AGE_KEY"),
    ("age_keyfile", config::SOPS_AGE_KEYFILE, "SOPS_AGE_KEY_FILE"),
    ("age_ssh_private_keyfile", config::SOPS_AGE_SSH_PRIVATE_KEYFILE, "SOPS_AGE_SSH_PRIVATE_KEY_FILE"),
    ("aws_access_key_id", config::SOPS_AWS_ACCESS_KEY_ID, "AWS_ACCESS_KEY_ID"),
    ("aws_secret_access_key", config::SOPS_AWS_SECRET_ACCESS_KEY, "AWS_SECRET_ACCESS_KEY"),
    ("aws_session_token", config::SOPS_AWS_SESSION_TOKEN, "AWS_SESSION_TOKEN"),
    ("aws_profile", config::SOPS_AWS_PROFILE, ""),
    ("config_path", config::SOPS_CONFIG_PATH, ""),
    ("enable_local_keyservice", config::SOPS_ENABLE_LOCAL_KEYSERVICE, ""),
    ("keyservice", config::SOPS_KEYSERVICE, ""),
    ("sops_binary", config::SOPS_BINARY, ""),
];

/// How to decrypt, and where the configuration of SOPS is.
#[derive(Default)]
pub(crate) struct SopsOptions {
    pub keys: SopsKeys,
    config_path: Option<PathBuf>,
}

impl SopsOptions {
    /// `given` returns an option's value. It also gets the value of the option's setting, if that is set.
    pub(crate) fn read(
        controller: &Controller,
        given: impl Fn(&str, Option<&Value>) -> Result<Option<Value>>,
    ) -> Result<Self> {
        let mut options = Self::default();
        for (name, setting, variable) in OPTIONS {
            let configured = controller.config.is_set(setting).then(|| controller.config.value(setting));
            let Some(value) = given(name, configured)?.filter(|value| !value.is_null()) else { continue };
            let (text, keys) = (value.to_string(), &mut options.keys);
            let path = || controller.absolute(&text).to_string_lossy().into_owned();
            match name {
                "aws_profile" => keys.flags.push(format!("--aws-profile={text}")),
                "config_path" => options.config_path = Some(path().into()),
                "enable_local_keyservice" => {
                    let is_on = value.to_boolean().ok_or_else(|| Error::new(format!("`{name}` must be a boolean")))?;
                    keys.flags.extend((!is_on).then(|| "--enable-local-keyservice=false".into()));
                }
                "keyservice" => {
                    keys.flags.extend(value.as_items().iter().map(|service| format!("--keyservice={service}")));
                }
                "sops_binary" => keys.program = Some(if text.contains('/') { path() } else { text }),
                _ if name.ends_with("keyfile") => drop(keys.environment.insert(variable.into(), path())),
                _ => {
                    controller.secrets.add(&text);
                    keys.environment.insert(variable.into(), text);
                }
            }
        }
        Ok(options)
    }

    /// What the settings alone say.
    pub(crate) fn of_settings(controller: &Controller) -> Self {
        // The settings have the right types already.
        Self::read(controller, |_, configured| Ok(configured.cloned())).unwrap_or_default()
    }

    /// Like SOPS, this looks for its configuration from the working directory upwards.
    pub(crate) fn indentation(&self, controller: &Controller) -> Result<Indentation> {
        let mut candidates = controller.working_directory.ancestors().map(|directory| directory.join(".sops.yaml"));
        let named = self.config_path.clone().or_else(|| controller.env("SOPS_CONFIG").map(PathBuf::from));
        let Some(file) = named.or_else(|| candidates.find(|file| file.is_file())) else {
            return Ok(Indentation::default());
        };
        let config = controller.load(&file)?;
        let width = |store| config.get_path(&["stores", store, "indent"])?.as_int()?.try_into().ok();
        Ok(Indentation { yaml: width("yaml"), json: width("json") })
    }
}

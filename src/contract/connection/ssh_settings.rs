//! Builds SSH settings from the variables of Ansible's three SSH connection plugins: ssh, paramiko and libssh.

use super::{ConnectionVariables, Transport};
use crate::controller::config;
use crate::ssh::SshSettings;
use crate::text::names::strip_collection;
use crate::value::{Result, Value};

impl ConnectionVariables<'_> {
    /// Whether Ansible would connect with paramiko or libssh. When Ansible uses OpenSSH, it ignores the variables of
    /// those two plugins.
    pub(super) fn uses_ssh_library(&self, transport: &Transport) -> Result<bool> {
        Ok(*transport == Transport::NetworkCli
            || ["paramiko", "paramiko_ssh", "libssh"].contains(&strip_collection(&self.plugin_name()?)))
    }

    pub(super) fn ssh_settings(&self, transport: &Transport, host_key_checking: bool) -> Result<SshSettings> {
        let (retries_variable, setting) = match transport {
            Transport::Ssh => ("ansible_ssh_retries", config::SSH_RETRIES),
            Transport::NetworkCli => ("ansible_network_cli_retries", config::NETWORK_CLI_RETRIES),
            Transport::Local | Transport::Container(_) | Transport::Other(_) => return Ok(SshSettings::default()),
        };
        let count = |value: &Value| value.to_integer()?.try_into().ok();
        let secret = |names, setting| self.password(&[], &self.text(names, &None, setting)?);
        let passphrase_names =
            ["ansible_ssh_private_key_passphrase", "ansible_private_key_passphrase", "ansible_private_key_password"];
        let arguments = if self.uses_ssh_library(transport)? {
            self.library_arguments(host_key_checking)?
        } else {
            self.ssh_arguments()?
        };
        Ok(SshSettings {
            arguments,
            retries: self.converted_option(&[retries_variable], &None, setting, "a count", count)?.unwrap_or_default(),
            private_key: secret(&["ansible_ssh_private_key", "ansible_private_key"], config::PRIVATE_KEY)?,
            passphrase: secret(&passphrase_names, config::PRIVATE_KEY_PASSPHRASE)?,
            password_prompt: self
                .text_variable(&["ansible_libssh_password_prompt", "ansible_sshpass_prompt"])?
                .filter(|prompt| !prompt.is_empty()),
            is_device: *transport == Transport::NetworkCli,
            client: self.0.run.ssh.clone(),
            ..SshSettings::default()
        })
    }

    /// The user's arguments for `ssh`, in the order in which Ansible passes them.
    fn ssh_arguments(&self) -> Result<Vec<String>> {
        let mut words = Vec::new();
        for (name, setting) in [
            ("ansible_ssh_args", config::SSH_ARGS),
            ("ansible_ssh_common_args", config::SSH_COMMON_ARGS),
            ("ansible_ssh_extra_args", config::SSH_EXTRA_ARGS),
        ] {
            let split = |value: &Value| shlex::split(&value.to_string());
            words.extend(
                self.converted_option(&[name], &None, setting, "words whose quotes are closed", split)?
                    .unwrap_or_default(),
            );
        }
        Ok(words)
    }

    /// The arguments for `ssh`, followed by the paramiko and libssh variables translated into equivalent arguments.
    fn library_arguments(&self, host_key_checking: bool) -> Result<Vec<String>> {
        let mut words = self.ssh_arguments()?;
        let options: [(&str, &[&str], _); 5] = [
            ("-F", &["ansible_libssh_config_file"], config::LIBSSH_CONFIG_FILE),
            (
                "-oProxyCommand=",
                &["ansible_libssh_proxy_command", "ansible_paramiko_proxy_command"],
                config::PROXY_COMMAND,
            ),
            ("-oHostKeyAlgorithms=", &["ansible_libssh_hostkeys"], config::LIBSSH_HOSTKEYS),
            ("-oKexAlgorithms=", &["ansible_libssh_key_exchange_algorithms"], config::LIBSSH_KEY_EXCHANGE_ALGORITHMS),
            (
                "-oPubkeyAcceptedAlgorithms=",
                &["ansible_libssh_publickey_algorithms"],
                config::LIBSSH_PUBLICKEY_ALGORITHMS,
            ),
        ];
        for (flag, names, setting) in options {
            words.extend(self.text(names, &None, setting)?.map(|value| format!("{flag}{value}")));
        }
        if host_key_checking && self.0.controller().config.value(config::HOST_KEY_AUTO_ADD).is_truthy() {
            words.push("-oStrictHostKeyChecking=accept-new".into());
        }
        if self.flag_variable("ansible_paramiko_use_rsa_sha2_algorithms")? == Some(false) {
            let without_sha2 = "ssh-ed25519,ecdsa-*,ssh-rsa";
            words.extend(
                ["HostKeyAlgorithms", "PubkeyAcceptedAlgorithms"].map(|option| format!("-o{option}={without_sha2}")),
            );
        }
        Ok(words)
    }

    /// Whether the host has a custom `ssh` executable or a PKCS#11 provider, which runbook's own client cannot use.
    pub(super) fn needs_openssh(&self) -> Result<bool> {
        let program = self.text(&["ansible_ssh_executable"], &None, config::SSH_EXECUTABLE)?;
        let is_custom = program.is_some_and(|name| !["ssh", "/usr/bin/ssh", "/bin/ssh"].contains(&name.as_str()));
        let provider = self.text(&["ansible_ssh_pkcs11_provider"], &None, config::PKCS11_PROVIDER)?;
        Ok((is_custom || provider.is_some()) && !self.uses_ssh_library(&Transport::Ssh)?)
    }
}

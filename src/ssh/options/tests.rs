//! Tests of how ssh arguments and configuration files become options.

use super::*;
use crate::ssh::role::ServerRole;

fn resolve(arguments: &str, config: &str) -> Result<(SshOptions, Controller)> {
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join(".ssh")).unwrap();
    std::fs::write(home.path().join(".ssh/config"), config).unwrap();
    std::fs::write(home.path().join(".ssh/more"), "Host edge*\n  ProxyCommand nc %h %p\nHost other\n").unwrap();
    let environment = [("HOME".into(), home.path().display().to_string()), ("USER".into(), "me".into())];
    let controller = Controller::new(environment.into(), "/".into());
    let arguments = shlex::split(&format!("-F '~/.ssh/config' {arguments}")).unwrap();
    let settings = SshSettings { address: "edge1".into(), arguments, ..SshSettings::default() };
    Ok((SshOptions::resolve(&settings, ServerRole::Destination, &controller)?, controller))
}

#[test]
fn the_first_value_counts_however_it_is_written() {
    let config = "Host other\n User nobody\nHost edge? !edge2\n User = ops # the team\n Port 1\n ConnectTimeout 1m5s";
    let (options, _) = resolve("-C -o ControlMaster=auto -qoport=2200 -p 9 -o 'HostKeyAlias core'", config).unwrap();
    let values = ["Port", "HostKeyAlias", "User"].map(|keyword| options.get(keyword));
    assert_eq!(values, [Some("2200"), Some("core"), Some("ops")]);
    assert_eq!(options.duration("ConnectTimeout").unwrap(), Some(Duration::from_secs(65)));
}

#[test]
fn the_first_proxy_of_either_kind_counts() {
    for (arguments, config, expected) in [
        ("-J bastion", "Include mor*", "jump bastion"),
        ("", "Include mor*\nProxyJump bastion", "run nc %h %p"),
        ("", "Host other\nInclude more\nHost *\nProxyJump bastion", "jump bastion"),
        ("-o ProxyJump=none", "Include more", "direct"),
        ("-F none", "ProxyJump bastion", "direct"),
        ("", r#"ProxyCommand "my proxy" '#' "%h""#, r#"run "my proxy" '#' "%h""#),
    ] {
        let found = match resolve(arguments, config).unwrap().0.proxy() {
            Some(Proxy::Jump(hosts)) => format!("jump {hosts}"),
            Some(Proxy::Command(command)) => format!("run {command}"),
            None => "direct".into(),
        };
        assert_eq!(found, expected, "{arguments} {config}");
    }
}

#[test]
fn match_sections_are_evaluated() {
    for (criteria, applies) in [
        ("all", true),
        ("host *.lab,!core.lab originalhost edge1", true),
        ("host edge1", false),
        ("!host edge1 user ops localuser me", true),
        ("user=root", false),
        ("tagged wan", true),
        (r#"exec "test %h:%p = edge1.lab:22""#, true),
        ("exec false", false),
        ("final host edge1.lab", true),
        ("canonical all", false),
        ("host other localnetwork 192.0.2.0/24", false),
    ] {
        let config = format!("HostName %h.lab\nUser ops\nTag wan\nMatch {criteria}\n HostKeyAlias found");
        assert_eq!(resolve("", &config).unwrap().0.has_value("HostKeyAlias", "found"), applies, "{criteria}");
    }
}

#[test]
fn tokens_are_expanded_and_never_become_shell_code() {
    let (options, controller) =
        resolve("-l 'ops;id' -p 2200 -i '/keys/${USER}/%n-%h-%p-%u%%'", "HostName %h.lab").unwrap();
    let files = options.repeated_paths("IdentityFile", &controller).unwrap();
    assert_eq!(files, [PathBuf::from("/keys/me/edge1-edge1.lab-2200-me%")]);
    let error_message = |command| tokens::shell_command(command, &options, &controller).unwrap_err().to_string();
    assert!(error_message("nc %r").contains("`ops;id`"));
    assert!(error_message("nc %z").contains("`%z`"));
}

#[test]
fn an_unsupported_option_is_refused_by_name() {
    for (arguments, config, name) in [
        ("-o GSSAPIAuthentication=yes", "", "`GSSAPIAuthentication`"),
        ("-L 80:web:80", "", "`-L`"),
        ("-o", "", "`-o`"),
        ("", "CanonicalizeHostname yes", "`CanonicalizeHostname`"),
        ("", "\nMatch localnetwork 192.0.2.0/24\n ProxyJump bastion", "config:2`"),
        ("", "Match host", "`host` needs"),
        ("", "Include config", "includes itself"),
    ] {
        let message = resolve(arguments, config).err().unwrap().to_string();
        assert!(message.contains(name), "{message}");
    }
    assert!(resolve("-o GSSAPIAuthentication=no -o CanonicalizeHostname=no", "CanonicalizeHostname yes").is_ok());
}

//! Describes a task and its connection to the Python worker.

use crate::contract::{Connection, Context, Transport};
use crate::controller::config::{self, Setting};
use crate::map;
use crate::text::names::strip_collection;
use crate::value::{Map, Result, Value};

pub(super) fn for_task(module: &str, arguments: &Map, context: &Context) -> Result<Map> {
    let connection = context.connection()?;
    let mut arguments = arguments.clone();
    // `raw` takes its command line only under Ansible's own name for one.
    if strip_collection(module) == "raw"
        && let Some(line) = arguments.remove("free_form")
    {
        arguments.insert("_raw_params", line);
    }
    let environment: Map = context.environment.iter().map(|(name, value)| (name, value.to_string())).collect();
    let job = context.asynchronous.filter(|_| !context.check_mode);
    let escalation = connection.escalation.as_ref();
    let keywords = map! {
        "name" => context.task.as_str(),
        "check_mode" => context.check_mode,
        "diff" => context.diff_mode,
        "no_log" => context.no_log,
        "delegate_to" => context.keywords.is_delegated.then_some(&context.host),
        "environment" => vec![Value::from(environment.clone())],
        "become" => escalation.is_some(),
        "become_method" => escalation.map_or("sudo", |escalation| &escalation.method),
        "become_user" => escalation.map(|escalation| &escalation.user),
        "async_val" => job.map_or(0, |job| job.limit.as_secs()),
        "poll" => job.map_or(0, |job| job.poll.as_secs()),
    };
    let native_plugin = connection.needed_plugin.is_none().then(|| match &connection.transport {
        Transport::Container(_) => connection.transport.name().to_owned(),
        transport => format!("ansible.builtin.{}", transport.name()),
    });
    Ok(map! {
        "request" => "task",
        "module" => module,
        "arguments" => arguments,
        "search_path" => context.scope.absolute_search_path(),
        "role_path" => context.scope.variable("role_path")?,
        "keywords" => keywords,
        "collections" => context.modules.as_ref().map(|modules| modules.collections()).unwrap_or_default(),
        "connection" => map! {
            "native_plugin" => native_plugin,
            "is_device" => connection.transport == Transport::NetworkCli,
            "directory" => context.scope.variable("playbook_dir")?,
            "environment" => environment,
            "play_context" => play_context(&connection, context)?,
            "keywords" => plugin_keywords(&connection, context),
        },
    })
}

/// The attributes of Ansible's `PlayContext`, which action plugins and older connection plugins read.
fn play_context(connection: &Connection, context: &Context) -> Result<Map> {
    let variable = |name| context.host_scope.variable(name).map(|value| value.filter(Value::is_truthy));
    let is_native = connection.needed_plugin.is_none();
    let has_become = connection.escalation.as_ref().is_some_and(|escalation| escalation.method != "enable");
    let is_device = connection.transport == Transport::NetworkCli;
    let mut attributes = map! {
        "connection" => match &connection.transport {
            Transport::Ssh if !is_native => context.connection_name()?.replace("smart", "ssh"),
            transport => transport.name().to_owned(),
        },
        "remote_addr" => &connection.address,
        "remote_user" => connection.user.as_ref(),
        "port" => connection.port.map(u32::from),
        "password" => connection.password.as_ref(),
        "private_key_file" => connection.private_key_file.as_deref(),
        "timeout" => connection.connect_timeout.as_secs(),
        "network_os" => connection.network_os.as_ref(),
        // runbook has entered a device's enable mode already.
        "become" => has_become && !is_device,
        "become_method" => connection.escalation.as_ref().map_or("sudo", |escalation| &escalation.method),
    };
    if !is_native {
        attributes.insert("shell", variable("ansible_shell_type")?);
        attributes.extend(variable("ansible_shell_executable")?.map(|program| ("executable".into(), program)));
    }
    Ok(attributes)
}

/// The keywords and the flags that are options of connection and become plugins. What is left at its default is left
/// out, so that the plugin's own settings and defaults apply.
fn plugin_keywords(connection: &Connection, context: &Context) -> Map {
    let (keywords, passwords) = (&context.keywords, &context.run.passwords);
    let chosen = |keyword: &Option<Value>, setting: &Setting| {
        let configured = context.controller().config.value(setting);
        keyword.clone().or_else(|| (configured.to_string() != setting.default).then(|| configured.clone()))
    };
    let mut options = map! {
        "remote_user" => chosen(&keywords.remote_user, config::DEFAULT_REMOTE_USER),
        "port" => chosen(&keywords.port, config::DEFAULT_REMOTE_PORT),
        "private_key_file" => chosen(&None, config::DEFAULT_PRIVATE_KEY_FILE),
        "timeout" => connection.connect_timeout.as_secs(),
        "ssh_common_args" => chosen(&None, config::SSH_COMMON_ARGS),
        "ssh_extra_args" => chosen(&None, config::SSH_EXTRA_ARGS),
        "password" => passwords.connection_password.as_ref(),
        "become_user" => chosen(&keywords.become_user, config::DEFAULT_BECOME_USER),
        "become_exe" => chosen(&keywords.become_exe, config::DEFAULT_BECOME_EXE),
        "become_flags" => chosen(&keywords.become_flags, config::DEFAULT_BECOME_FLAGS),
        "become_pass" => passwords.become_password.as_ref(),
    };
    options.retain(|_, value| !value.is_null());
    options
}

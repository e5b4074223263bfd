//! Every setting that a flag, an `ANSIBLE_*` variable or `ansible.cfg` can give, declared once.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use crate::value::{Error, Map, Result, Value};

/// The type of a setting's value, which decides how its text is parsed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettingKind {
    Flag,
    Number,
    /// A time such as `5m`, or a number of seconds.
    Duration,
    Text,
    Choice(&'static [&'static str]),
    /// Items that are separated by commas.
    List,
    /// A list in which each item is one of these.
    Choices(&'static [&'static str]),
    /// A path. A relative one starts from the directory of the file that sets it.
    Path,
    /// A URL, or else a path.
    UrlOrPath,
    /// Several paths, separated by the given character.
    Paths(char),
}

/// The declaration of one of Ansible's configuration settings.
#[derive(Debug)]
pub struct Setting {
    /// The name by which the `config` lookup finds the setting.
    pub name: &'static str,
    pub kind: SettingKind,
    /// The environment variables that set it, in order of precedence.
    pub env: &'static [&'static str],
    /// The keys that set it in `ansible.cfg`, as `section.key`, in order of precedence.
    pub ini: &'static [&'static str],
    /// The default, as it would be written in `ansible.cfg`. It is empty if there is no default.
    pub default: &'static str,
}

macro_rules! settings {
    ($($name:ident: $kind:expr, [$($env:literal),*], [$($ini:literal),*], $default:literal;)*) => {
        $(pub const $name: &Setting = &Setting {
            name: stringify!($name), kind: { use SettingKind::*; $kind }, env: &[$($env),*], ini: &[$($ini),*], default: $default,
        };)*
        pub const ALL: &[&Setting] = &[$($name),*];
    };
}

settings! {
    // Paths to the inventory, roles and plugins
    ANSIBLE_HOME: Path, ["ANSIBLE_HOME"], ["defaults.home"], "~/.ansible";
    COLLECTIONS_SCAN_SYS_PATH: Flag, ["ANSIBLE_COLLECTIONS_SCAN_SYS_PATH"], ["defaults.collections_scan_sys_path"], "yes";
    DEFAULT_HOST_LIST: Paths(','), ["ANSIBLE_INVENTORY"], ["defaults.inventory"], "/etc/ansible/hosts";
    DEFAULT_ROLES_PATH: Paths(':'), ["ANSIBLE_ROLES_PATH"], ["defaults.roles_path"],
        "~/.ansible/roles:/usr/share/ansible/roles:/etc/ansible/roles";
    COLLECTIONS_PATHS: Paths(':'), ["ANSIBLE_COLLECTIONS_PATH", "ANSIBLE_COLLECTIONS_PATHS"],
        ["defaults.collections_path", "defaults.collections_paths"], "~/.ansible/collections:/usr/share/ansible/collections";
    PLAYBOOK_DIR: Path, ["ANSIBLE_PLAYBOOK_DIR"], ["defaults.playbook_dir"], "";
    DEFAULT_MODULE_PATH: Paths(':'), ["ANSIBLE_LIBRARY"], ["defaults.library"], "~/.ansible/plugins/modules";
    DEFAULT_ACTION_PLUGIN_PATH: Paths(':'), ["ANSIBLE_ACTION_PLUGINS"], ["defaults.action_plugins"],
        "~/.ansible/plugins/action";
    DEFAULT_FILTER_PLUGIN_PATH: Paths(':'), ["ANSIBLE_FILTER_PLUGINS"], ["defaults.filter_plugins"],
        "~/.ansible/plugins/filter";
    DEFAULT_LOOKUP_PLUGIN_PATH: Paths(':'), ["ANSIBLE_LOOKUP_PLUGINS"], ["defaults.lookup_plugins"],
        "~/.ansible/plugins/lookup";
    DEFAULT_TEST_PLUGIN_PATH: Paths(':'), ["ANSIBLE_TEST_PLUGINS"], ["defaults.test_plugins"],
        "~/.ansible/plugins/test";
    INTERPRETER_PYTHON: Text, ["ANSIBLE_PYTHON_INTERPRETER"], ["defaults.interpreter_python"], "auto";

    // Inventory
    INVENTORY_EXPORT: Flag, ["ANSIBLE_INVENTORY_EXPORT"], ["inventory.export"], "no";
    INVENTORY_ANY_UNPARSED_IS_FAILED: Flag, ["ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED"],
        ["inventory.any_unparsed_is_failed"], "yes";
    INVENTORY_UNPARSED_IS_FAILED: Flag, ["ANSIBLE_INVENTORY_UNPARSED_FAILED"], ["inventory.unparsed_is_failed"], "no";
    INVENTORY_UNPARSED_WARNING: Flag, ["ANSIBLE_INVENTORY_UNPARSED_WARNING"], ["inventory.inventory_unparsed_warning"], "yes";
    INVENTORY_IGNORE_EXTS: List, ["ANSIBLE_INVENTORY_IGNORE"], ["inventory.ignore_extensions", "defaults.inventory_ignore_extensions"],
        ".pyc,.pyo,.swp,.bak,~,.rpm,.md,.txt,.rst,.orig,.cfg,.retry";
    INVENTORY_IGNORE_PATTERNS: List, ["ANSIBLE_INVENTORY_IGNORE_REGEX"], ["inventory.ignore_patterns", "defaults.inventory_ignore_patterns"], "";
    HOST_PATTERN_MISMATCH: Choice(&["warning", "error", "ignore"]), ["ANSIBLE_HOST_PATTERN_MISMATCH"],
        ["inventory.host_pattern_mismatch"], "warning";
    TRANSFORM_INVALID_GROUP_CHARS: Choice(&["never", "always", "ignore", "silently"]),
        ["ANSIBLE_TRANSFORM_INVALID_GROUP_CHARS"], ["defaults.force_valid_group_names"], "never";

    // Inventory plugins and vars plugins
    INVENTORY_ENABLED: List, ["ANSIBLE_INVENTORY_ENABLED"], ["inventory.enable_plugins"], "host_list,script,auto,yaml,ini,toml";
    DEFAULT_INVENTORY_PLUGIN_PATH: Paths(':'), ["ANSIBLE_INVENTORY_PLUGINS"], ["defaults.inventory_plugins"],
        "~/.ansible/plugins/inventory:/usr/share/ansible/plugins/inventory";
    INVENTORY_USE_EXTRA_VARS: Flag, ["ANSIBLE_INVENTORY_USE_EXTRA_VARS"], ["inventory_plugins.use_extra_vars"], "no";
    INVENTORY_SCRIPT_STDERR: Flag, ["ANSIBLE_INVENTORY_PLUGIN_SCRIPT_STDERR"], ["inventory_plugin_script.always_show_stderr"], "yes";
    INVENTORY_YAML_EXTENSIONS: List, ["ANSIBLE_INVENTORY_PLUGIN_EXTS"], ["inventory_plugin_yaml.yaml_valid_extensions"], "";
    YAML_FILENAME_EXTENSIONS: List, ["ANSIBLE_YAML_FILENAME_EXT"], ["defaults.yaml_valid_extensions"], ".yml,.yaml,.json";
    DEFAULT_VARS_PLUGIN_PATH: Paths(':'), ["ANSIBLE_VARS_PLUGINS"], ["defaults.vars_plugins"],
        "~/.ansible/plugins/vars:/usr/share/ansible/plugins/vars";
    VARIABLE_PLUGINS_ENABLED: List, ["ANSIBLE_VARS_ENABLED"], ["defaults.vars_plugins_enabled"], "host_group_vars";
    RUN_VARS_PLUGINS: Choice(&["demand", "start"]), ["ANSIBLE_RUN_VARS_PLUGINS"], ["defaults.run_vars_plugins"], "demand";
    HOST_GROUP_VARS_STAGE: Choice(&["all", "task", "inventory"]), ["ANSIBLE_VARS_PLUGIN_STAGE"], ["vars_host_group_vars.stage"], "";
    VARIABLE_PRECEDENCE: List, ["ANSIBLE_PRECEDENCE"], ["defaults.precedence"],
        "all_inventory,groups_inventory,all_plugins_inventory,all_plugins_play,groups_plugins_inventory,groups_plugins_play";

    // The inventory cache. Only Ansible's plugins use it, and they read these settings themselves.
    INVENTORY_CACHE_ENABLED: Flag, ["ANSIBLE_INVENTORY_CACHE"], ["inventory.cache"], "no";
    INVENTORY_CACHE_PLUGIN: Text, ["ANSIBLE_INVENTORY_CACHE_PLUGIN"], ["inventory.cache_plugin"], "";
    INVENTORY_CACHE_PLUGIN_CONNECTION: Text, ["ANSIBLE_INVENTORY_CACHE_CONNECTION"], ["inventory.cache_connection"], "";
    INVENTORY_CACHE_PLUGIN_PREFIX: Text, ["ANSIBLE_INVENTORY_CACHE_PLUGIN_PREFIX"], ["inventory.cache_prefix"], "ansible_inventory_";
    INVENTORY_CACHE_TIMEOUT: Number, ["ANSIBLE_INVENTORY_CACHE_TIMEOUT"], ["inventory.cache_timeout"], "3600";

    // Variables and templates
    DEFAULT_HASH_BEHAVIOUR: Choice(&["replace", "merge"]), ["ANSIBLE_HASH_BEHAVIOUR"], ["defaults.hash_behaviour"], "replace";
    DEFAULT_PRIVATE_ROLE_VARS: Flag, ["ANSIBLE_PRIVATE_ROLE_VARS"], ["defaults.private_role_vars"], "no";
    INJECT_FACTS_AS_VARS: Flag, ["ANSIBLE_INJECT_FACT_VARS"], ["defaults.inject_facts_as_vars"], "yes";
    ALLOW_BROKEN_CONDITIONALS: Flag, ["ANSIBLE_ALLOW_BROKEN_CONDITIONALS"], ["defaults.allow_broken_conditionals"], "no";
    DEFAULT_MANAGED_STR: Text, [], ["defaults.ansible_managed"], "Ansible managed";

    // The fact cache
    CACHE_PLUGIN: Text, ["ANSIBLE_CACHE_PLUGIN"], ["defaults.fact_caching"], "memory";
    CACHE_PLUGIN_CONNECTION: Path, ["ANSIBLE_CACHE_PLUGIN_CONNECTION"], ["defaults.fact_caching_connection"], "";
    CACHE_PLUGIN_PREFIX: Text, ["ANSIBLE_CACHE_PLUGIN_PREFIX"], ["defaults.fact_caching_prefix"], "";
    CACHE_PLUGIN_TIMEOUT: Number, ["ANSIBLE_CACHE_PLUGIN_TIMEOUT"], ["defaults.fact_caching_timeout"], "86400";
    FLUSH_CACHE: Flag, [], [], "no";

    // The language of playbooks and templates
    ALLOW_EMBEDDED_TEMPLATES: Flag, ["ANSIBLE_ALLOW_EMBEDDED_TEMPLATES"], ["defaults.allow_embedded_templates"], "yes";
    DUPLICATE_YAML_DICT_KEY: Choice(&["warn", "error", "ignore"]), ["ANSIBLE_DUPLICATE_YAML_DICT_KEY"],
        ["defaults.duplicate_dict_key"], "warn";
    INVALID_TASK_ATTRIBUTE_FAILED: Flag, ["ANSIBLE_INVALID_TASK_ATTRIBUTE_FAILED"], ["defaults.invalid_task_attribute_failed"], "yes";
    PLAYBOOK_VARS_ROOT: Choice(&["top", "bottom", "all"]), ["ANSIBLE_PLAYBOOK_VARS_ROOT"], ["defaults.playbook_vars_root"], "top";
    // Templates always have the statements of these extensions.
    DEFAULT_JINJA2_EXTENSIONS: Choices(&["jinja2.ext.do", "jinja2.ext.loopcontrols", "jinja2.ext.ExprStmtExtension", "jinja2.ext.LoopControlExtension"]),
        ["ANSIBLE_JINJA2_EXTENSIONS"], ["defaults.jinja2_extensions"], "";
    // ansible-core 2.19 accepts these, and they change nothing there either.
    DEFAULT_UNDEFINED_VAR_BEHAVIOR: Flag, ["ANSIBLE_ERROR_ON_UNDEFINED_VARS"], ["defaults.error_on_undefined_vars"], "yes";
    DEFAULT_NULL_REPRESENTATION: Text, ["ANSIBLE_NULL_REPRESENTATION"], ["defaults.null_representation"], "";
    DEFAULT_ALLOW_UNSAFE_LOOKUPS: Flag, [], ["defaults.allow_unsafe_lookups"], "no";
    STRING_TYPE_FILTERS: List, ["ANSIBLE_STRING_TYPE_FILTERS"], ["jinja2.dont_type_filters"],
        "string,to_json,to_nice_json,to_yaml,to_nice_yaml,ppretty,json";

    // The collection `community.sops`
    SOPS_AGE_KEY: Text, ["ANSIBLE_SOPS_AGE_KEY"], [], "";
    SOPS_AGE_KEYFILE: Path, ["ANSIBLE_SOPS_AGE_KEYFILE"], ["community.sops.age_keyfile"], "";
    SOPS_AGE_SSH_PRIVATE_KEYFILE: Path, ["ANSIBLE_SOPS_AGE_SSH_PRIVATE_KEYFILE"], ["community.sops.age_ssh_private_keyfile"], "";
    SOPS_AWS_ACCESS_KEY_ID: Text, ["ANSIBLE_SOPS_AWS_ACCESS_KEY_ID"], ["community.sops.aws_access_key_id"], "";
    SOPS_AWS_SECRET_ACCESS_KEY: Text, ["ANSIBLE_SOPS_AWS_SECRET_ACCESS_KEY"], [], "";
    SOPS_AWS_SESSION_TOKEN: Text, ["ANSIBLE_SOPS_AWS_SESSION_TOKEN"], ["community.sops.aws_session_token"], "";
    SOPS_AWS_PROFILE: Text, ["ANSIBLE_SOPS_AWS_PROFILE"], ["community.sops.aws_profile"], "";
    SOPS_CONFIG_PATH: Path, ["ANSIBLE_SOPS_CONFIG_PATH"], ["community.sops.config_path"], "";
    SOPS_ENABLE_LOCAL_KEYSERVICE: Flag, ["ANSIBLE_SOPS_ENABLE_LOCAL_KEYSERVICE"], ["community.sops.enable_local_keyservice"], "yes";
    SOPS_KEYSERVICE: List, ["ANSIBLE_SOPS_KEYSERVICE"], ["community.sops.keyservice"], "";
    SOPS_BINARY: Text, ["ANSIBLE_SOPS_BINARY"], ["community.sops.binary"], "";
    SOPS_VARS_CACHE: Flag, ["ANSIBLE_VARS_SOPS_PLUGIN_CACHE"], ["community.sops.vars_cache"], "yes";
    SOPS_VARS_STAGE: Choice(&["all", "task", "inventory"]), ["ANSIBLE_VARS_SOPS_PLUGIN_STAGE"], ["community.sops.vars_stage"], "";
    SOPS_VARS_DISABLED: Flag, ["SOPS_ANSIBLE_AWX_DISABLE_VARS_PLUGIN_TEMPORARILY"], [], "no";
    SOPS_VALID_EXTENSIONS: List, ["ANSIBLE_VARS_SOPS_PLUGIN_VALID_EXTENSIONS"], ["community.sops.valid_extensions"],
        ".sops.yml,.sops.yaml,.sops.json";
    SOPS_HANDLE_UNENCRYPTED_FILES: Choice(&["skip", "warn", "error"]), ["ANSIBLE_VARS_SOPS_PLUGIN_HANDLE_UNENCRYPTED_FILES"],
        ["community.sops.handle_unencrypted_files"], "error";

    // Vault
    DEFAULT_VAULT_PASSWORD_FILE: Path, ["ANSIBLE_VAULT_PASSWORD_FILE"], ["defaults.vault_password_file"], "";
    DEFAULT_VAULT_IDENTITY_LIST: List, ["ANSIBLE_VAULT_IDENTITY_LIST"], ["defaults.vault_identity_list"], "";
    DEFAULT_VAULT_IDENTITY: Text, ["ANSIBLE_VAULT_IDENTITY"], ["defaults.vault_identity"], "default";
    DEFAULT_VAULT_ID_MATCH: Flag, ["ANSIBLE_VAULT_ID_MATCH"], ["defaults.vault_id_match"], "no";
    DEFAULT_ASK_VAULT_PASS: Flag, ["ANSIBLE_ASK_VAULT_PASS"], ["defaults.ask_vault_pass"], "no";
    DEFAULT_VAULT_ENCRYPT_IDENTITY: Text, ["ANSIBLE_VAULT_ENCRYPT_IDENTITY"], ["defaults.vault_encrypt_identity"], "";
    VAULT_ENCRYPT_SALT: Text, ["ANSIBLE_VAULT_ENCRYPT_SALT"], ["defaults.vault_encrypt_salt"], "";
    EDITOR: Text, ["ANSIBLE_EDITOR", "EDITOR"], ["defaults.editor"], "vi";

    // Running
    DEFAULT_MODULE_NAME: Text, [], ["defaults.module_name"], "command";
    DEFAULT_MODULE_ARGS: Text, ["ANSIBLE_MODULE_ARGS"], ["defaults.module_args"], "";
    DEFAULT_FORKS: Number, ["ANSIBLE_FORKS"], ["defaults.forks"], "64";
    DEFAULT_STRATEGY: Text, ["ANSIBLE_STRATEGY"], ["defaults.strategy"], "linear";
    DEFAULT_GATHERING: Choice(&["implicit", "explicit", "smart"]), ["ANSIBLE_GATHERING"], ["defaults.gathering"], "implicit";
    DEFAULT_FORCE_HANDLERS: Flag, ["ANSIBLE_FORCE_HANDLERS"], ["defaults.force_handlers"], "no";
    ERROR_ON_MISSING_HANDLER: Flag, ["ANSIBLE_ERROR_ON_MISSING_HANDLER"], ["defaults.error_on_missing_handler"], "yes";
    ANY_ERRORS_FATAL: Flag, ["ANSIBLE_ANY_ERRORS_FATAL"], ["defaults.any_errors_fatal"], "no";
    TASK_TIMEOUT: Number, ["ANSIBLE_TASK_TIMEOUT"], ["defaults.task_timeout"], "0";
    DEFAULT_POLL_INTERVAL: Number, ["ANSIBLE_POLL_INTERVAL"], ["defaults.poll_interval"], "15";
    ASYNC_DIR: Text, ["ANSIBLE_ASYNC_DIR"], ["defaults.async_dir"], "~/.ansible_async";
    DEFAULT_EXECUTABLE: Text, ["ANSIBLE_EXECUTABLE"], ["defaults.executable"], "/bin/sh";
    RETRY_FILES_ENABLED: Flag, ["ANSIBLE_RETRY_FILES_ENABLED"], ["defaults.retry_files_enabled"], "no";
    RETRY_FILES_SAVE_PATH: Path, ["ANSIBLE_RETRY_FILES_SAVE_PATH"], ["defaults.retry_files_save_path"], "";
    TAGS_RUN: List, ["ANSIBLE_RUN_TAGS"], ["tags.run"], "all";
    TAGS_SKIP: List, ["ANSIBLE_SKIP_TAGS"], ["tags.skip"], "";

    // Choosing modules
    FACTS_MODULES: List, ["ANSIBLE_FACTS_MODULES"], ["defaults.facts_modules"], "smart";
    PLUGIN_FILTERS_CFG: Path, [], ["defaults.plugin_filters_cfg"], "/etc/ansible/plugin_filters.yml";

    // Output
    DEFAULT_VERBOSITY: Number, ["ANSIBLE_VERBOSITY"], ["defaults.verbosity"], "0";
    DEFAULT_NO_LOG: Flag, ["ANSIBLE_NO_LOG"], ["defaults.no_log"], "no";
    DIFF_ALWAYS: Flag, ["ANSIBLE_DIFF_ALWAYS"], ["diff.always"], "no";
    DIFF_CONTEXT: Number, ["ANSIBLE_DIFF_CONTEXT"], ["diff.context"], "3";
    DISPLAY_SKIPPED_HOSTS: Flag, ["ANSIBLE_DISPLAY_SKIPPED_HOSTS"], ["defaults.display_skipped_hosts"], "yes";
    DISPLAY_OK_HOSTS: Flag, ["ANSIBLE_DISPLAY_OK_HOSTS"], ["defaults.display_ok_hosts"], "yes";
    SHOW_CUSTOM_STATS: Flag, ["ANSIBLE_SHOW_CUSTOM_STATS"], ["defaults.show_custom_stats"], "no";
    ANSIBLE_FORCE_COLOR: Flag, ["ANSIBLE_FORCE_COLOR"], ["defaults.force_color"], "no";
    ANSIBLE_NOCOLOR: Flag, ["ANSIBLE_NOCOLOR"], ["defaults.nocolor"], "no";

    // Callbacks and the log
    DEFAULT_STDOUT_CALLBACK: Text, ["ANSIBLE_STDOUT_CALLBACK"], ["defaults.stdout_callback"], "default";
    CALLBACKS_ENABLED: List, ["ANSIBLE_CALLBACKS_ENABLED"], ["defaults.callbacks_enabled"], "";
    CALLBACK_WHITELIST: List, ["ANSIBLE_CALLBACK_WHITELIST"], ["defaults.callback_whitelist"], "";
    DEFAULT_CALLBACK_PLUGIN_PATH: Paths(':'), ["ANSIBLE_CALLBACK_PLUGINS"], ["defaults.callback_plugins"],
        "~/.ansible/plugins/callback:/usr/share/ansible/plugins/callback";
    DEFAULT_LOAD_CALLBACK_PLUGINS: Flag, ["ANSIBLE_LOAD_CALLBACK_PLUGINS"], ["defaults.bin_ansible_callbacks"], "no";
    DEFAULT_LOG_PATH: Path, ["ANSIBLE_LOG_PATH"], ["defaults.log_path"], "";
    CALLBACK_RESULT_FORMAT: Choice(&["json", "yaml"]), ["ANSIBLE_CALLBACK_RESULT_FORMAT"], ["defaults.callback_result_format"], "json";
    CALLBACK_FORMAT_PRETTY: Flag, ["ANSIBLE_CALLBACK_FORMAT_PRETTY"], ["defaults.callback_format_pretty"], "";
    CHECK_MODE_MARKERS: Flag, ["ANSIBLE_CHECK_MODE_MARKERS"], ["defaults.check_mode_markers"], "no";
    DISPLAY_ARGS_TO_STDOUT: Flag, ["ANSIBLE_DISPLAY_ARGS_TO_STDOUT"], ["defaults.display_args_to_stdout"], "no";
    DISPLAY_FAILED_STDERR: Flag, ["ANSIBLE_DISPLAY_FAILED_STDERR"], ["defaults.display_failed_stderr"], "no";
    SHOW_PER_HOST_START: Flag, ["ANSIBLE_SHOW_PER_HOST_START"], ["defaults.show_per_host_start"], "no";
    SHOW_TASK_PATH_ON_FAILURE: Flag, ["ANSIBLE_SHOW_TASK_PATH_ON_FAILURE"], ["defaults.show_task_path_on_failure"], "no";
    JSON_INDENT: Number, ["ANSIBLE_JSON_INDENT"], ["defaults.json_indent"], "";
    PROFILE_TASKS_TASK_OUTPUT_LIMIT: Text, ["PROFILE_TASKS_TASK_OUTPUT_LIMIT"], ["callback_profile_tasks.task_output_limit"], "20";
    PROFILE_TASKS_SORT_ORDER: Choice(&["descending", "ascending", "none"]), ["PROFILE_TASKS_SORT_ORDER"],
        ["callback_profile_tasks.sort_order"], "descending";
    PROFILE_TASKS_SUMMARY_ONLY: Flag, ["PROFILE_TASKS_SUMMARY_ONLY"], ["callback_profile_tasks.summary_only"], "no";
    JUNIT_OUTPUT_DIR: Path, ["JUNIT_OUTPUT_DIR"], [], "~/.ansible.log";
    JUNIT_FAIL_ON_CHANGE: Flag, ["JUNIT_FAIL_ON_CHANGE"], [], "no";
    JUNIT_FAIL_ON_IGNORE: Flag, ["JUNIT_FAIL_ON_IGNORE"], [], "no";
    JUNIT_HIDE_TASK_ARGUMENTS: Flag, ["JUNIT_HIDE_TASK_ARGUMENTS"], [], "no";
    JUNIT_INCLUDE_SETUP_TASKS_IN_REPORT: Flag, ["JUNIT_INCLUDE_SETUP_TASKS_IN_REPORT"], [], "yes";
    JUNIT_REPLACE_OUT_OF_TREE_PATH: Text, ["JUNIT_REPLACE_OUT_OF_TREE_PATH"], [], "";
    JUNIT_TASK_CLASS: Flag, ["JUNIT_TASK_CLASS"], [], "no";
    JUNIT_TASK_RELATIVE_PATH: Path, ["JUNIT_TASK_RELATIVE_PATH"], [], "";
    JUNIT_TEST_CASE_PREFIX: Text, ["JUNIT_TEST_CASE_PREFIX"], [], "";

    // Connecting
    DEFAULT_TRANSPORT: Text, ["ANSIBLE_TRANSPORT"], ["defaults.transport"], "ssh";
    DEFAULT_REMOTE_USER: Text, ["ANSIBLE_REMOTE_USER"], ["defaults.remote_user"], "";
    DEFAULT_REMOTE_PORT: Number, ["ANSIBLE_REMOTE_PORT"], ["defaults.remote_port"], "";
    DEFAULT_PRIVATE_KEY_FILE: Path, ["ANSIBLE_PRIVATE_KEY_FILE"], ["defaults.private_key_file"], "";
    DEFAULT_TIMEOUT: Number, ["ANSIBLE_SSH_TIMEOUT", "ANSIBLE_TIMEOUT"], ["ssh_connection.timeout", "defaults.timeout"], "10";
    HOST_KEY_CHECKING: Flag, ["ANSIBLE_SSH_HOST_KEY_CHECKING", "ANSIBLE_HOST_KEY_CHECKING"],
        ["ssh_connection.host_key_checking", "defaults.host_key_checking"], "yes";
    SSH_ARGS: Text, ["ANSIBLE_SSH_ARGS"], ["ssh_connection.ssh_args"], "";
    SSH_COMMON_ARGS: Text, ["ANSIBLE_SSH_COMMON_ARGS"], ["ssh_connection.ssh_common_args"], "";
    SSH_EXTRA_ARGS: Text, ["ANSIBLE_SSH_EXTRA_ARGS"], ["ssh_connection.ssh_extra_args"], "";
    SSH_RETRIES: Number, ["ANSIBLE_SSH_RETRIES"], ["ssh_connection.retries", "connection.retries"], "0";
    NETWORK_CLI_RETRIES: Number, ["ANSIBLE_NETWORK_CLI_RETRIES"], ["persistent_connection.network_cli_retries"], "0";
    PRIVATE_KEY: Text, ["ANSIBLE_PRIVATE_KEY"], [], "";
    PRIVATE_KEY_PASSPHRASE: Text, ["ANSIBLE_PRIVATE_KEY_PASSPHRASE"], [], "";
    SSH_EXECUTABLE: Text, ["ANSIBLE_SSH_EXECUTABLE"], ["ssh_connection.ssh_executable"], "ssh";
    PKCS11_PROVIDER: Text, ["ANSIBLE_PKCS11_PROVIDER"], ["ssh_connection.pkcs11_provider"], "";
    PROXY_COMMAND: Text, ["ANSIBLE_LIBSSH_PROXY_COMMAND", "ANSIBLE_PARAMIKO_PROXY_COMMAND"],
        ["libssh_connection.proxy_command", "paramiko_connection.proxy_command"], "";
    HOST_KEY_AUTO_ADD: Flag,
        ["ANSIBLE_HOST_KEY_AUTO_ADD", "ANSIBLE_LIBSSH_HOST_KEY_AUTO_ADD", "ANSIBLE_PARAMIKO_HOST_KEY_AUTO_ADD"],
        ["libssh_connection.host_key_auto_add", "paramiko_connection.host_key_auto_add"], "no";
    // These four win over the shared settings where Ansible would connect with paramiko or libssh.
    LIBRARY_REMOTE_USER: Text, ["ANSIBLE_LIBSSH_REMOTE_USER", "ANSIBLE_PARAMIKO_REMOTE_USER"],
        ["libssh_connection.remote_user", "paramiko_connection.remote_user"], "";
    LIBRARY_REMOTE_PORT: Number, ["ANSIBLE_REMOTE_PARAMIKO_PORT"], ["paramiko_connection.remote_port"], "";
    LIBRARY_PRIVATE_KEY_FILE: Path, ["ANSIBLE_PARAMIKO_PRIVATE_KEY_FILE"], ["paramiko_connection.private_key_file"], "";
    LIBRARY_HOST_KEY_CHECKING: Flag, ["ANSIBLE_LIBSSH_HOST_KEY_CHECKING", "ANSIBLE_PARAMIKO_HOST_KEY_CHECKING"],
        ["persistent_connection.host_key_checking", "libssh_connection.host_key_checking", "paramiko_connection.host_key_checking"], "";
    LIBSSH_CONFIG_FILE: Path, ["ANSIBLE_LIBSSH_CONFIG_FILE"], ["libssh_connection.config_file"], "";
    LIBSSH_HOSTKEYS: Text, ["ANSIBLE_LIBSSH_HOSTKEYS"], ["libssh_connection.hostkeys"], "";
    LIBSSH_KEY_EXCHANGE_ALGORITHMS: Text, ["ANSIBLE_LIBSSH_KEY_EXCHANGE_ALGORITHMS"],
        ["libssh_connection.key_exchange_algorithms"], "";
    LIBSSH_PUBLICKEY_ALGORITHMS: Text, ["ANSIBLE_LIBSSH_PUBLICKEY_ALGORITHMS"], ["libssh_connection.publickey_algorithms"], "";
    PERSISTENT_BUFFER_READ_TIMEOUT: Text, ["ANSIBLE_PERSISTENT_BUFFER_READ_TIMEOUT"],
        ["persistent_connection.buffer_read_timeout"], "0.25";
    DEFAULT_ASK_PASS: Flag, ["ANSIBLE_ASK_PASS"], ["defaults.ask_pass"], "no";
    CONNECTION_PASSWORD_FILE: Path, ["ANSIBLE_CONNECTION_PASSWORD_FILE"], ["defaults.connection_password_file"], "";
    PERSISTENT_COMMAND_TIMEOUT: Number, ["ANSIBLE_PERSISTENT_COMMAND_TIMEOUT"], ["persistent_connection.command_timeout"], "30";
    PERSISTENT_CONNECT_TIMEOUT: Number, ["ANSIBLE_PERSISTENT_CONNECT_TIMEOUT"], ["persistent_connection.connect_timeout"], "30";
    CLUSTER_TIMEOUT: Number, ["RUNBOOK_CLUSTER_TIMEOUT"], ["runbook.cluster_timeout"], "40";

    // Galaxy. The command reads the `[galaxy_server.NAME]` sections and `ANSIBLE_GALAXY_SERVER_NAME_*` itself.
    GALAXY_SERVER: Text, ["ANSIBLE_GALAXY_SERVER"], ["galaxy.server"], "https://galaxy.ansible.com";
    GALAXY_SERVER_LIST: List, ["ANSIBLE_GALAXY_SERVER_LIST"], ["galaxy.server_list"], "";
    GALAXY_SERVER_TIMEOUT: Number, ["ANSIBLE_GALAXY_SERVER_TIMEOUT"], ["galaxy.server_timeout"], "60";
    GALAXY_IGNORE_CERTS: Flag, ["ANSIBLE_GALAXY_IGNORE"], ["galaxy.ignore_certs"], "no";
    GALAXY_TOKEN_PATH: Path, ["ANSIBLE_GALAXY_TOKEN_PATH"], ["galaxy.token_path"], "~/.ansible/galaxy_token";
    GALAXY_COLLECTIONS_PATH_WARNING: Flag, ["ANSIBLE_GALAXY_COLLECTIONS_PATH_WARNING"], ["galaxy.collections_path_warning"], "yes";
    GALAXY_DISABLE_GPG_VERIFY: Flag, ["ANSIBLE_GALAXY_DISABLE_GPG_VERIFY"], ["galaxy.disable_gpg_verify"], "no";
    GALAXY_GPG_KEYRING: Path, ["ANSIBLE_GALAXY_GPG_KEYRING"], ["galaxy.gpg_keyring"], "";
    GALAXY_REQUIRED_VALID_SIGNATURE_COUNT: Text, ["ANSIBLE_GALAXY_REQUIRED_VALID_SIGNATURE_COUNT"],
        ["galaxy.required_valid_signature_count"], "1";

    // The release of ansible-core that playbooks and wrappers see. The default is the one whose behaviour runbook follows.
    ANSIBLE_VERSION: Text, ["RUNBOOK_ANSIBLE_VERSION"], ["runbook.ansible_version"], "2.19.15";

    // Journals and locks
    STATE: UrlOrPath, ["RUNBOOK_STATE", "RUNBOOK_STATE_DIR"], ["runbook.state"], "";
    PROJECT: Text, ["RUNBOOK_PROJECT"], ["runbook.project"], "";
    LOCK_TIMEOUT: Duration, ["RUNBOOK_LOCK_TIMEOUT"], ["runbook.lock_timeout"], "10m";
    LOCK_EXPIRY: Duration, ["RUNBOOK_LOCK_EXPIRY"], ["runbook.lock_expiry"], "60s";

    // Becoming another user
    DEFAULT_BECOME: Flag, ["ANSIBLE_BECOME"], ["privilege_escalation.become"], "no";
    DEFAULT_BECOME_METHOD: Text, ["ANSIBLE_BECOME_METHOD"], ["privilege_escalation.become_method"], "sudo";
    DEFAULT_BECOME_USER: Text, ["ANSIBLE_BECOME_USER"], ["privilege_escalation.become_user"], "root";
    DEFAULT_BECOME_EXE: Text, ["ANSIBLE_BECOME_EXE"], ["privilege_escalation.become_exe"], "";
    DEFAULT_BECOME_FLAGS: Text, ["ANSIBLE_BECOME_FLAGS"], ["privilege_escalation.become_flags"], "";
    DEFAULT_BECOME_ASK_PASS: Flag, ["ANSIBLE_BECOME_ASK_PASS"], ["privilege_escalation.become_ask_pass"], "no";
    BECOME_PASSWORD_FILE: Path, ["ANSIBLE_BECOME_PASSWORD_FILE"], ["defaults.become_password_file"], "";

    // Connection and become plugins
    DEFAULT_CONNECTION_PLUGIN_PATH: Paths(':'), ["ANSIBLE_CONNECTION_PLUGINS"], ["defaults.connection_plugins"],
        "~/.ansible/plugins/connection:/usr/share/ansible/plugins/connection";
    BECOME_PLUGIN_PATH: Paths(':'), ["ANSIBLE_BECOME_PLUGINS"], ["defaults.become_plugins"],
        "~/.ansible/plugins/become:/usr/share/ansible/plugins/become";
    BECOME_ALLOW_SAME_USER: Flag, ["ANSIBLE_BECOME_ALLOW_SAME_USER"], ["privilege_escalation.become_allow_same_user"], "no";
    SUDO_USER: Text, ["ANSIBLE_SUDO_USER"], ["sudo_become_plugin.user"], "";
    SUDO_EXE: Text, ["ANSIBLE_SUDO_EXE"], ["sudo_become_plugin.executable"], "";
    SUDO_FLAGS: Text, ["ANSIBLE_SUDO_FLAGS"], ["sudo_become_plugin.flags"], "";
    SUDO_PASS: Text, ["ANSIBLE_SUDO_PASS", "ANSIBLE_BECOME_PASS"], ["sudo_become_plugin.password"], "";
    SUDO_CHDIR: Text, ["ANSIBLE_SUDO_CHDIR"], ["sudo_become_plugin.chdir"], "";
    SU_USER: Text, ["ANSIBLE_SU_USER"], ["su_become_plugin.user"], "";
    SU_EXE: Text, ["ANSIBLE_SU_EXE"], ["su_become_plugin.executable"], "";
    SU_FLAGS: Text, ["ANSIBLE_SU_FLAGS"], ["su_become_plugin.flags"], "";
    SU_PASS: Text, ["ANSIBLE_SU_PASS", "ANSIBLE_BECOME_PASS"], ["su_become_plugin.password"], "";
    ENABLE_PASS: Text, ["ANSIBLE_ENABLE_PASS", "ANSIBLE_BECOME_PASS"], ["enable_become_plugin.password"], "";
    DOCKER_EXTRA_ARGS: Text, [], ["docker_connection.extra_cli_args"], "";
    DOCKER_PRIVILEGED: Flag, ["ANSIBLE_DOCKER_PRIVILEGED"], ["docker_connection.privileged"], "no";
    DOCKER_TIMEOUT: Number, ["ANSIBLE_DOCKER_TIMEOUT"], ["docker_connection.timeout"], "";
    DOCKER_WORKING_DIR: Text, ["ANSIBLE_DOCKER_WORKING_DIR"], ["docker_connection.working_dir"], "";
    PODMAN_EXECUTABLE: Text, ["ANSIBLE_PODMAN_EXECUTABLE"], [], "podman";
    PODMAN_EXTRA_ARGS: Text, ["ANSIBLE_PODMAN_EXTRA_ARGS"], ["defaults.podman_extra_args"], "";
}

impl Setting {
    /// Parses `text` as a value of this setting. Returns `None` if it is not valid. `locate` makes a path absolute.
    pub fn parse(&self, text: &str, locate: &dyn Fn(&str) -> PathBuf) -> Option<Value> {
        let parts = |separator| text.split(separator).map(str::trim).filter(|part| !part.is_empty());
        match self.kind {
            SettingKind::List => Some(parts(',').collect()),
            SettingKind::Choices(choices) => parts(',').map(|part| choices.contains(&part).then_some(part)).collect(),
            SettingKind::Paths(separator) => {
                Some(parts(separator).map(|part| Value::from(locate(part).as_path())).collect())
            }
            _ if text.is_empty() => Some(Value::Null),
            SettingKind::Flag => Value::from(text).to_boolean().map(Value::from),
            SettingKind::Number => text.trim().parse::<u32>().ok().map(Value::from),
            SettingKind::Text => Some(text.into()),
            SettingKind::Choice(choices) => choices.contains(&text).then(|| text.into()),
            SettingKind::Duration => parse_seconds(text).map(Value::from),
            SettingKind::UrlOrPath if text.contains("://") => Some(text.into()),
            SettingKind::Path | SettingKind::UrlOrPath => Some(locate(text).as_path().into()),
        }
    }
}

/// Parses a time such as `5m`, or a number of seconds.
pub(crate) fn parse_seconds(text: &str) -> Option<u32> {
    let with_unit = || text.trim().parse::<jiff::SignedDuration>().ok()?.as_secs().try_into().ok();
    text.trim().parse().ok().or_else(with_unit)
}

/// The value of each [`Setting`]. In `Config::default()`, each setting has its declared default.
#[derive(Clone, Debug)]
pub struct Config {
    /// The `ansible.cfg` that was read.
    pub file: Option<PathBuf>,
    values: HashMap<&'static str, Value>,
    given: HashSet<&'static str>,
}

impl Default for Config {
    fn default() -> Self {
        let default = |setting: &Setting| setting.parse(setting.default, &|path| path.into()).unwrap_or_default();
        Self {
            file: None,
            values: ALL.iter().map(|setting| (setting.name, default(setting))).collect(),
            given: HashSet::new(),
        }
    }
}

impl Config {
    pub fn set(&mut self, setting: &Setting, value: impl Into<Value>) {
        self.values.insert(setting.name, value.into());
        self.given.insert(setting.name);
    }

    /// Replaces the value without making the setting count as one that the user has set.
    pub fn adjust(&mut self, setting: &Setting, value: impl Into<Value>) {
        self.values.insert(setting.name, value.into());
    }

    /// Whether a flag, a variable or `ansible.cfg` gives the setting.
    pub fn is_set(&self, setting: &Setting) -> bool {
        self.given.contains(setting.name)
    }

    /// Returns null if the setting is not set and has no default.
    pub fn value(&self, setting: &Setting) -> &Value {
        self.values.get(setting.name).unwrap_or(&Value::Null)
    }

    pub fn flag(&self, setting: &Setting) -> bool {
        self.value(setting).is_truthy()
    }

    /// Returns 0 if the setting is not set and has no default.
    pub fn number(&self, setting: &Setting) -> usize {
        self.value(setting).as_int().and_then(|number| number.try_into().ok()).unwrap_or(0)
    }

    /// The major version, the minor version and the revision of [`ANSIBLE_VERSION`].
    pub fn ansible_version(&self) -> Result<[u32; 3]> {
        let text = self.text(ANSIBLE_VERSION).unwrap_or_default();
        match text.trim().split('.').map(str::parse).collect::<Result<Vec<u32>, _>>().as_deref() {
            Ok(&[major, minor]) => Ok([major, minor, 0]),
            Ok(&[major, minor, revision]) => Ok([major, minor, revision]),
            _ => Err(Error::new(format!("`{text}` is not a version of ansible-core, such as 2.18.6"))
                .hint("it comes from `RUNBOOK_ANSIBLE_VERSION`, or from `ansible_version` under `[runbook]`")),
        }
    }

    /// Whether `hash_behaviour` is `merge`.
    pub fn merges_maps(&self) -> bool {
        self.text(DEFAULT_HASH_BEHAVIOUR) == Some("merge")
    }

    /// Adds variables of a higher precedence, as `hash_behaviour` says.
    pub fn combine(&self, variables: &mut Map, higher: &Map) {
        if self.merges_maps() { variables.merge(higher) } else { variables.overlay(higher) }
    }

    pub fn duration(&self, setting: &Setting) -> Duration {
        Duration::from_secs(self.number(setting) as u64)
    }

    pub fn text(&self, setting: &Setting) -> Option<&str> {
        self.value(setting).as_str()
    }

    pub fn list(&self, setting: &Setting) -> impl Iterator<Item = &str> {
        self.value(setting).as_items().iter().filter_map(Value::as_str)
    }
}

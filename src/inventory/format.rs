//! Tells what kind of inventory a source holds, and which of the built-in inventory plugins reads that kind.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use super::{constructed, directory, ini, kubeconfig, terraform};
use crate::controller::SopsOptions;
use crate::controller::{Controller, config};
use crate::terraform::TerraformState;
use crate::text::names::strip_builtin_prefix;
use crate::value::{Error, Map, Result, SourceText, Text, Value, sops};

/// The plugins of which runbook knows, without asking Python, what sources they read.
pub(super) const KNOWN_PLUGINS: [&str; 11] = [
    "advanced_host_list",
    "auto",
    constructed::NAME,
    "generator",
    "host_list",
    "ini",
    kubeconfig::NAME,
    "script",
    terraform::NAME,
    "toml",
    "yaml",
];

/// The endings that the file of an inventory plugin may have, whatever `yaml_valid_extensions` says.
const PLUGIN_FILE_EXTENSIONS: [&str; 3] = [".yml", ".yaml", ".config"];

pub(super) enum SourceFormat {
    HostList,
    Script,
    Ini(Arc<SourceText>),
    Yaml(Arc<Map>),
    Toml {
        is_vault: bool,
    },
    TerraformState(Arc<SourceText>),
    /// A file that names an inventory plugin, and holds its options.
    PluginFile {
        plugin: Text,
        options: Arc<Map>,
    },
}

impl SourceFormat {
    pub(super) fn detect(source: &str, controller: &Controller) -> Result<Self> {
        let path = Path::new(source);
        if is_host_list(source, controller) {
            return Ok(Self::HostList);
        }
        if controller.config.list(config::INVENTORY_ENABLED).any(|name| strip_builtin_prefix(name) == "script")
            && is_program(path)
        {
            return Ok(Self::Script);
        }
        let source = controller.read_source(path)?;
        if path.extension().is_some_and(|extension| extension == "toml") {
            return Ok(Self::Toml { is_vault: source.is_confidential });
        }
        let source = decrypt_other_than_yaml(source, controller)?;
        if TerraformState::is_state(&source) {
            return Ok(Self::TerraformState(source));
        }
        let own_extensions = Some(config::INVENTORY_YAML_EXTENSIONS).filter(|own| controller.config.flag(own));
        let extensions = controller.config.list(own_extensions.unwrap_or(config::YAML_FILENAME_EXTENSIONS));
        let may_be_yaml = directory::has_extension_or_none(path, extensions);
        if !((may_be_yaml || directory::has_extension_or_none(path, PLUGIN_FILE_EXTENSIONS))
            && looks_like_yaml(&source.text))
        {
            return Ok(Self::Ini(source));
        }
        match Self::of_yaml(&source, controller).map_err(|error| hint_at_script(error, &source))? {
            Self::Yaml(_) if !may_be_yaml => {
                Err(Error::new(format!("`yaml_valid_extensions` does not list the ending of `{}`", path.display())))
            }
            format => Ok(format),
        }
    }

    fn of_yaml(source: &Arc<SourceText>, controller: &Controller) -> Result<Self> {
        let content = controller.parse_project_text(source)?;
        let plugin = content.get("plugin").and_then(Value::as_text).cloned();
        let content = if source.is_confidential { controller.secrets.add_and_mark(content) } else { content };
        let path = source.path.display();
        match (content, plugin) {
            // The plugin would read the file itself.
            (Value::Map(content), Some(_)) if sops::is_encrypted(&content) => {
                Err(Error::new(format!("`{path}` is encrypted with SOPS, which no inventory plugin decrypts"))
                    .hint("give its secrets with the lookup `community.sops.sops`"))
            }
            (Value::Map(options), Some(plugin)) => Ok(Self::PluginFile { plugin, options }),
            (Value::Map(groups), None) => {
                Ok(Self::Yaml(controller.decrypt_variables(groups, &SopsOptions::of_settings(controller).keys)?))
            }
            (Value::Null, _) => Ok(Self::Yaml(Arc::default())),
            (other, _) => {
                let message = format!("`{path}` must hold a mapping of groups, not {}", other.kind());
                Err(Error::syntax(message).at(other.location()))
            }
        }
    }

    /// The plugins, by their short names, that read this source.
    pub(super) fn readers(&self) -> Vec<&str> {
        match self {
            Self::HostList => vec!["host_list", "advanced_host_list"],
            Self::Script => vec!["script"],
            Self::Ini(_) => vec!["ini"],
            Self::Yaml(_) => vec!["yaml"],
            Self::Toml { .. } => vec!["toml"],
            Self::TerraformState(_) => vec!["auto", "yaml", terraform::NAME],
            Self::PluginFile { plugin, .. } => vec!["auto", strip_builtin_prefix(plugin)],
        }
    }
}

/// Whether a source is a list of hosts rather than a path.
pub(super) fn is_host_list(source: &str, controller: &Controller) -> bool {
    source.contains(',') && !controller.absolute(source).exists()
}

pub(super) fn hint_at_script(error: Error, source: &SourceText) -> Error {
    let hint = "if this is a script, make it executable; `enable_plugins`, if it is set, must list `script`";
    if source.text.starts_with("#!") { error.hint(hint) } else { error }
}

/// Whether a file is executable and starts like a script or a binary. The mode alone is not enough, since a checkout
/// from Windows makes every file executable.
fn is_program(path: &Path) -> bool {
    const MAGIC_NUMBERS: [&[u8]; 4] = [b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];
    let mut start = [0; 4];
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && MAGIC_NUMBERS.iter().any(|known| start.starts_with(known))
}

/// Tells YAML from INI by the text. The name does not decide it, since `hosts` may be either. Trying both parsers does
/// not either, since a broken file must get the error of the right parser.
fn looks_like_yaml(text: &str) -> bool {
    let mut lines = ini::lines(text).filter(|line| !ini::is_blank_or_comment(line)).map(str::trim).peekable();
    let opens_document = lines.peek().is_some_and(|first| first.starts_with(['-', '{', '%']));
    let has_key = |line: &str| {
        line.split(['=', '#']).next().unwrap_or_default().split_whitespace().any(|word| word.ends_with(':'))
    };
    opens_document || lines.take_while(|line| !line.starts_with('[')).any(has_key)
}

/// YAML and JSON are decrypted once they are loaded, so that only what was encrypted is secret.
fn decrypt_other_than_yaml(source: Arc<SourceText>, controller: &Controller) -> Result<Arc<SourceText>> {
    let keys = SopsOptions::of_settings(controller).keys;
    let file = controller.decrypt_sops(source.text.as_bytes(), &source.path, &keys, sops::MacCheck::Verify)?;
    match file.filter(|file| !matches!(file.format(), sops::Format::Yaml | sops::Format::Json)) {
        Some(file) => file.to_source(&source.path),
        None => Ok(source),
    }
}

//! Reads what is to be installed: from a requirements file, from the command line, or from a list of dependencies.

use std::path::{Path, PathBuf};

use super::git::Repository;
use super::transfer::{hide_credentials, shown};
use super::unsupported;
use super::versions::VersionRange;
use crate::controller::archive::inner_path;
use crate::controller::{Controller, config};
use crate::http::url;
use crate::value::{Error, Location, Map, Result, Value, closest_match, yaml};

const ROLE_KEYS: [&str; 5] = ["name", "role", "scm", "src", "version"];
const COLLECTION_KEYS: [&str; 5] = ["name", "signatures", "source", "type", "version"];
const COLLECTION_TYPES: [&str; 6] = ["galaxy", "git", "url", "file", "dir", "subdirs"];
const MAX_INCLUDE_DEPTH: usize = 32;

#[derive(Default)]
pub(crate) struct Requirements {
    pub roles: Vec<Value>,
    pub collections: Vec<Value>,
    /// Whether the file is only a list, which can hold nothing but roles.
    pub is_plain_list: bool,
}

/// A place other than a Galaxy server.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Git(Repository),
    Url(String),
    /// An archive or a directory.
    Path(PathBuf),
}

pub(crate) struct RoleRequirement {
    /// The name of the role's directory.
    pub(super) name: String,
    /// The role's `owner.name` on a Galaxy server, if it has no `source`.
    pub(super) src: String,
    pub(super) source: Option<Source>,
    pub(super) version: Option<String>,
    pub(super) location: Option<Location>,
}

pub(crate) struct CollectionRequirement {
    pub(super) origin: CollectionOrigin,
    pub(super) range: VersionRange,
    pub(super) location: Option<Location>,
}

pub(super) enum CollectionOrigin {
    Galaxy {
        name: String,
        server: Option<String>,
    },
    /// `inner` is the directory to look in, within a repository.
    Direct {
        source: Source,
        inner: PathBuf,
    },
}

impl Requirements {
    /// The entries are left unparsed, because a command that installs one kind does not mind what is wrong with the other.
    pub(crate) fn read(path: &Path, controller: &Controller) -> Result<Self> {
        Self::read_nested(path, 0, controller)
    }

    fn read_nested(path: &Path, depth: usize, controller: &Controller) -> Result<Self> {
        // A syntax error quotes its line, so the credentials in URLs must be known before the file is parsed.
        let source = controller.read_source(path)?;
        for word in source.text.split(|letter: char| letter.is_whitespace() || "\"'".contains(letter)) {
            hide_credentials(word, controller);
        }
        let warn = |message, location: &Location| controller.warn(message, location);
        let loaded = yaml::load_project(&source, &warn)?;
        let is_plain_list = loaded.as_list().is_some();
        let (roles, collections) = match loaded {
            Value::List(roles) => (roles.to_vec(), Vec::new()),
            Value::Map(sections) => {
                if let Some(key) = sections.keys().find(|key| !matches!(key.as_str(), Some("roles" | "collections"))) {
                    let error = Error::new(format!("a requirements file has `roles` and `collections`, not `{key}`"));
                    return Err(error.at(key.location()).suggest(&key.to_string(), ["roles", "collections"]));
                }
                (list_under(&sections, "roles")?, list_under(&sections, "collections")?)
            }
            Value::Null => return Err(Error::new(format!("`{}` holds no requirements", path.display()))),
            other => {
                let message = format!("`{}` must hold a list or a mapping, not {}", path.display(), other.kind());
                return Err(Error::new(message).at(other.location()));
            }
        };
        let mut all = Self { roles: Vec::new(), collections, is_plain_list };
        for role in roles {
            let Some(included) = role.get("include") else {
                all.roles.push(role);
                continue;
            };
            if depth == MAX_INCLUDE_DEPTH {
                return Err(Error::new("requirements files include each other without end").at(included.location()));
            }
            let name = PathBuf::from(included.to_string());
            let beside = Some(path.with_file_name("").join(&name)).filter(|_| !controller.absolute(&name).exists());
            let nested = Self::read_nested(&beside.unwrap_or(name), depth + 1, controller);
            let nested = nested.map_err(|error| error.at(included.location()))?;
            all.roles.extend(nested.roles);
            all.collections.extend(nested.collections);
        }
        Ok(all)
    }
}

pub(super) fn list_under(fields: &Map, key: &str) -> Result<Vec<Value>> {
    match fields.get(key) {
        None | Some(Value::Null) => Ok(Vec::new()),
        Some(Value::List(items)) => Ok(items.to_vec()),
        Some(other) => {
            Err(Error::new(format!("`{key}` must be a list, not {}", other.kind())).at(fields.location_of(key)))
        }
    }
}

/// The text of a field. A number is taken as it is written, because YAML reads the tag `1.10` as `1.1`.
fn text_of(fields: &Map, key: &str) -> Result<Option<String>> {
    let written = || {
        let location = fields.location_of(key)?;
        let from_key: String = location.source_line()?.chars().skip(location.column.saturating_sub(1)).collect();
        let word = from_key.split_once(':')?.1.trim_start().split([' ', '\t', ',', '}']).next()?;
        word.starts_with(|letter: char| letter.is_ascii_digit()).then(|| word.to_owned())
    };
    match fields.get(key) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::Text(text)) => Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty())),
        Some(number @ (Value::Int(_) | Value::Float(_) | Value::Timestamp(_))) => {
            Ok(written().or_else(|| Some(number.to_string())))
        }
        Some(other) => {
            Err(Error::new(format!("`{key}` must be text, not {}", other.kind())).at(fields.location_of(key)))
        }
    }
}

fn warn_of_unknown_keys(entry: &Value, known: &[&str], controller: &Controller) {
    let keys = entry.as_map().into_iter().flat_map(|fields| fields.keys());
    for key in keys.filter(|key| key.as_str().is_none_or(|key| !known.contains(&key))) {
        let near = closest_match(&key.to_string(), known).map(|near| format!("; did you mean `{near}`?"));
        controller.warn(format!("`{key}` means nothing in a requirement{}", near.unwrap_or_default()), key.location());
    }
}

fn is_web_url(text: &str) -> bool {
    text.starts_with("http://") || text.starts_with("https://")
}

/// A URL, or a path that may be written as a `file://` URL.
fn url_or_path(text: &str, controller: &Controller) -> Source {
    match text.strip_prefix("file://") {
        Some(path) => {
            Source::Path(controller.absolute(&*percent_encoding::percent_decode_str(path).decode_utf8_lossy()))
        }
        None if text.contains("://") => Source::Url(text.into()),
        None => Source::Path(controller.absolute(text)),
    }
}

impl RoleRequirement {
    /// Reads an entry of a requirements file, or a word from the command line.
    pub(crate) fn requested(entry: &Value, controller: &Controller) -> Result<Self> {
        warn_of_unknown_keys(entry, &ROLE_KEYS, controller);
        Self::parse(entry, controller).and_then(Self::checked)
    }

    /// Reads a dependency of a role. Returns `None` if it names a role of the project or of a collection.
    pub(super) fn dependency(entry: &Value, controller: &Controller) -> Result<Option<Self>> {
        let role = Self::parse(entry, controller)?;
        let is_installable = match &role.source {
            Some(Source::Path(path)) => path.is_file(),
            Some(_) => true,
            None => role.src.matches('.').count() == 1 && !role.src.contains("{{"),
        };
        is_installable.then(|| role.checked()).transpose()
    }

    fn checked(self) -> Result<Self> {
        if inner_path(Path::new(&self.name)).is_none_or(|inner| inner.as_os_str().is_empty()) {
            let error = Error::new(format!("the role name `{}` leads outside the directory for roles", self.name));
            return Err(error.at(self.location.as_ref()));
        }
        Ok(self)
    }

    fn parse(entry: &Value, controller: &Controller) -> Result<Self> {
        let location = entry.location().cloned();
        let wrong = |message: &str| Error::new(message).at(location.as_ref());
        let no_fields = Map::new();
        let fields = entry.as_map().unwrap_or(&no_fields);
        let name = text_of(fields, "role")?.or(text_of(fields, "name")?);
        let src = text_of(fields, "src")?;
        let own_name = name.clone().filter(|_| src.is_some());
        let written = src.or(name).or_else(|| entry.as_str().map(String::from));
        let written = written.ok_or_else(|| wrong("a role needs a `src` or a `name`"))?;
        hide_credentials(&written, controller);
        let mut parts = written.split(',').map(|part| Some(part.trim().to_owned()).filter(|part| !part.is_empty()));
        let [src, version, name] = [(); 3].map(|()| parts.next().flatten());
        let src =
            src.filter(|_| parts.next().is_none()).ok_or_else(|| wrong("write a role as `SOURCE[,VERSION[,NAME]]`"))?;
        let version = text_of(fields, "version")?.or(version);
        let prefixed = src.split_once('+').filter(|(scm, _)| scm.chars().all(|letter| letter.is_ascii_lowercase()));
        let (scm, src) = prefixed.map_or((text_of(fields, "scm")?, &*src), |(scm, url)| (Some(scm.into()), url));
        let is_on_github =
            is_web_url(src) && src.contains("github.com/") && !src.contains(".tar") && !src.contains("/tarball");
        let source = match scm.as_deref() {
            Some("hg") => return Err(unsupported("roles from Mercurial (`scm: hg`)").at(location.as_ref())),
            Some(other) if other != "git" => return Err(wrong(&format!("`scm` is `git` or `hg`, not `{other}`"))),
            _ if scm.is_some()
                || is_on_github
                || src.starts_with("git@")
                || (src.contains(':') && src.ends_with(".git")) =>
            {
                Some(Source::Git(Repository { url: src.into(), revision: version.clone() }))
            }
            _ if src.contains('/') || controller.absolute(src).is_file() => Some(url_or_path(src, controller)),
            _ => None,
        };
        let name = own_name.or(name).unwrap_or_else(|| default_role_name(src, source.as_ref()));
        Ok(Self { name, src: src.into(), source, version, location })
    }
}

fn default_role_name(src: &str, source: Option<&Source>) -> String {
    let last = url::without_query(src).trim_end_matches('/').trim_end_matches("/.git").rsplit(['/', ':']).next();
    let last = last.unwrap_or_default();
    match source {
        None => src,
        // Ansible keeps the extension of an archive that is given by its path.
        Some(Source::Path(_)) if !src.contains("://") => last,
        Some(_) => last.strip_suffix(".git").or(last.strip_suffix(".tar.gz")).unwrap_or(last),
    }
    .into()
}

/// Whether `name` has the form `namespace.name`.
pub(crate) fn is_collection_name(name: &str) -> bool {
    let is_identifier = |part: &str| {
        part.starts_with(|letter: char| !letter.is_ascii_digit())
            && part.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
    };
    name.split_once('.').is_some_and(|(namespace, name)| is_identifier(namespace) && is_identifier(name))
}

impl CollectionRequirement {
    /// Reads an entry of a requirements file, or a word from the command line.
    pub(crate) fn requested(entry: &Value, controller: &Controller) -> Result<Self> {
        warn_of_unknown_keys(entry, &COLLECTION_KEYS, controller);
        let parsed = match entry {
            Value::Text(text) => Self::parse(text.trim(), None, None, controller),
            Value::Map(fields) => Self::from_fields(fields, controller),
            other => Err(Error::new(format!("a collection is a name or a mapping, not {}", other.kind()))),
        };
        let location = entry.location().cloned();
        parsed.map_err(|error| error.at(location.as_ref())).map(|requirement| Self { location, ..requirement })
    }

    fn from_fields(fields: &Map, controller: &Controller) -> Result<Self> {
        if fields.is_true("signatures") && !controller.config.flag(config::GALAXY_DISABLE_GPG_VERIFY) {
            let error = unsupported("the `signatures` of a collection").at(fields.location_of("signatures"));
            return Err(error.hint("`--disable-gpg-verify` installs it without checking them"));
        }
        let [name, source, kind, version] = ["name", "source", "type", "version"].map(|key| text_of(fields, key));
        let (name, source, kind, version) = (name?, source?, kind?, version?);
        if let Some(kind) = kind.as_deref().filter(|kind| !COLLECTION_TYPES.contains(kind)) {
            let error = Error::new(format!("`type` is one of {}, not `{kind}`", COLLECTION_TYPES.join(", ")));
            return Err(error.at(fields.location_of("type")).suggest(kind, COLLECTION_TYPES));
        }
        let is_direct = kind.as_deref().is_some_and(|kind| kind != "galaxy");
        let (written, server) = if is_direct { (source.or(name), None) } else { (name, source) };
        let written = written.ok_or_else(|| Error::new("a collection needs a `name`, or a `source` with a `type`"))?;
        let mut requirement = Self::parse(&written, version.as_deref(), kind.as_deref(), controller)?;
        if let CollectionOrigin::Galaxy { server: chosen, .. } = &mut requirement.origin {
            *chosen = server;
        }
        Ok(requirement)
    }

    /// Reads `NAME[:RANGE]`, `git+URL[#DIRECTORY][,REVISION]`, a URL or a path. `kind` is the requirement's `type`.
    pub(super) fn parse(
        written: &str,
        version: Option<&str>,
        kind: Option<&str>,
        controller: &Controller,
    ) -> Result<Self> {
        hide_credentials(written, controller);
        let (name, range) = written.split_at(written.find([':', '<', '>', '=', '!']).unwrap_or(written.len()));
        let (origin, range) = if kind == Some("git") || written.starts_with("git+") || written.starts_with("git@") {
            let (place, revision) =
                written.split_once(',').map_or((written, version), |(place, own)| (place, Some(own)));
            let (url, inner) = place.split_once('#').unwrap_or((place, ""));
            let inner = inner_path(Path::new(inner.trim_start_matches('/')))
                .ok_or_else(|| Error::new(format!("`{inner}` leads outside the repository")))?;
            let revision = revision.filter(|revision| !matches!(*revision, "" | "*")).map(String::from);
            let source = Source::Git(Repository { url: url.trim_start_matches("git+").into(), revision });
            (CollectionOrigin::Direct { source, inner }, String::new())
        } else if matches!(kind, None | Some("galaxy")) && is_collection_name(name.trim()) {
            let origin = CollectionOrigin::Galaxy { name: name.trim().into(), server: None };
            (origin, format!("{},{}", range.trim_start_matches(':'), version.unwrap_or_default()))
        } else {
            let source = url_or_path(written, controller);
            if kind == Some("galaxy") || matches!(&source, Source::Path(path) if !path.exists()) {
                let message =
                    format!("`{}` is not a name like `namespace.name`, a URL or an existing path", shown(written));
                return Err(Error::new(message).hint("a Git repository starts with `git+`, or has `type: git`"));
            }
            (CollectionOrigin::Direct { source, inner: PathBuf::new() }, version.unwrap_or_default().into())
        };
        Ok(Self { origin, range: VersionRange::parse(range.trim_matches(','))?, location: None })
    }
}

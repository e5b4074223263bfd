//! The `jsonfile` cache: a file for each host, in the format of ansible-core 2.19, so that both programs can share it.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::controller::config::{self, Config};
use crate::controller::{host_file_name, replace_file};
use crate::value::{Error, Map, Result, Value, yaml};

/// The field that makes an object stand for a value which JSON lacks, or for a value with tags such as its origin.
const TYPE: &str = "__ansible_type";

pub(in crate::engine) struct JsonFiles {
    directory: PathBuf,
    prefix: String,
    /// Zero if entries never expire.
    lifetime: Duration,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    /// The facts, as JSON text.
    #[serde(rename = "__payload__")]
    payload: String,
}

impl JsonFiles {
    pub(super) fn new(config: &Config) -> Result<Self> {
        let directory = config.text(config::CACHE_PLUGIN_CONNECTION).ok_or_else(|| {
            Error::new("the fact cache `jsonfile` has no directory").hint("name one in `fact_caching_connection`")
        })?;
        std::fs::create_dir_all(directory)
            .map_err(|cause| Error::new(format!("cannot create the fact cache `{directory}`: {cause}")))?;
        Ok(Self {
            directory: directory.into(),
            prefix: config.text(config::CACHE_PLUGIN_PREFIX).unwrap_or_default().into(),
            lifetime: config.duration(config::CACHE_PLUGIN_TIMEOUT),
        })
    }

    fn path(&self, host: &str) -> PathBuf {
        self.directory.join(format!("{}s1_{}", self.prefix, host_file_name(host)))
    }

    pub(super) fn read(&self, host: &str) -> Result<Map> {
        let path = self.path(host);
        let unreadable = |cause: &dyn std::fmt::Display| {
            Error::new(format!("cannot read the cached facts in `{}`: {cause}", path.display()))
                .hint("remove the file, or run with `--flush-cache`")
        };
        let age = match path.metadata().and_then(|metadata| metadata.modified()) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Map::new()),
            modified => modified.map_err(|cause| unreadable(&cause))?.elapsed().unwrap_or_default(),
        };
        if !self.lifetime.is_zero() && age > self.lifetime {
            return Ok(Map::new());
        }
        let bytes = std::fs::read(&path).map_err(|cause| unreadable(&cause))?;
        let facts = serde_json::from_slice(&bytes).and_then(|entry: Entry| serde_json::from_str(&entry.payload));
        decode(&facts.map_err(|cause| unreadable(&cause))?).into_map().ok_or_else(|| unreadable(&"it is not a mapping"))
    }

    pub(super) fn write(&self, host: &str, facts: Map) -> Result<()> {
        let path = self.path(host);
        let written = if facts.is_empty() {
            std::fs::remove_file(&path)
                .or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(()) } else { Err(cause) })
        } else {
            let entry = json!(Entry { payload: encode(&facts.into()).to_string() });
            replace_file(&path, entry.to_string().as_bytes(), |_| Ok(()))
        };
        written.map_err(|cause| Error::new(format!("cannot write the cached facts to `{}`: {cause}", path.display())))
    }
}

fn encode(value: &Value) -> Json {
    match value {
        Value::List(items) => items.iter().map(encode).collect(),
        Value::Map(map) => map.iter().map(|(key, item)| (key.to_json_key(), encode(item))).collect(),
        Value::Timestamp(time) if time.time.is_some() => {
            json!({"iso8601": value, "fold": 0, TYPE: "AnsibleSerializableDateTime"})
        }
        Value::Timestamp(_) => json!({"iso8601": value, TYPE: "AnsibleSerializableDate"}),
        plain => plain.to_json(),
    }
}

/// Cached text is never a template, whatever its tags say: it may have come from a host.
fn decode(json: &Json) -> Value {
    match json {
        Json::Array(items) => items.iter().map(decode).collect(),
        Json::Object(fields) => {
            let typed = |name| fields.get(name).filter(|_| fields.contains_key(TYPE));
            let is_vaulted = json["tags"].as_array().into_iter().flatten().any(|tag| tag[TYPE] == "VaultedValue");
            let tagged = typed("value").map(decode).map(|value| if is_vaulted { value.into_secret() } else { value });
            tagged
                .or_else(|| yaml::resolve_plain(typed("iso8601")?.as_str()?))
                .unwrap_or_else(|| fields.iter().map(|(key, item)| (key, decode(item))).collect::<Map>().into())
        }
        plain => plain.into(),
    }
}

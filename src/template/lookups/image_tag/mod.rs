//! The `image_tag` lookup.

mod credentials;
mod reference;
mod registry;
mod response;
mod selector;

use self::reference::ImageReference;
use self::registry::RegistryClient;
use self::selector::TagSelector;
use super::{Lookup, PluginCall, each_term};
use crate::controller::run_blocking;
use crate::value::{Error, Result, Value};

pub(super) const LOOKUPS: &[Lookup] = &[Lookup::new(&["image_tag"], OPTIONS, image_tag)];

const OPTIONS: &[&str] = &[
    "semver",
    "pattern",
    "exclude",
    "order",
    "result",
    "username",
    "password",
    "plain_http",
    "ca_path",
    "validate_certs",
    "use_proxy",
    "timeout",
];

fn image_tag(call: &PluginCall) -> Result<Vec<Value>> {
    if call.varargs.is_empty() {
        return Err(Error::new("`image_tag` needs an image, such as `ghcr.io/acme/shop`"));
    }
    let selector = TagSelector::new(call)?;
    each_term(call, |term| {
        let image = ImageReference::parse(term)?;
        run_blocking(|| look_up(&image, &selector, call)).map_err(|error| error.context(format!("`{term}`")))
    })
}

fn look_up(image: &ImageReference, selector: &TagSelector, call: &PluginCall) -> Result<String> {
    let mut registry = RegistryClient::new(image, call)?;
    let (result, tag) = match image.tag {
        None => (call.choice("result", &["tag", "digest", "image", "pinned"])?, selector.newest(&registry.tags()?)?),
        Some(tag) => {
            if let Some(name) = selector::SELECTOR_OPTIONS.iter().find(|name| call.get(name).is_some()) {
                return Err(Error::new(format!("`{name}` chooses a tag, but the image already has one")));
            }
            (call.choice("result", &["digest", "pinned"])?, tag.to_owned())
        }
    };
    Ok(match result {
        "tag" => tag,
        "digest" => registry.digest(&tag)?,
        "image" => format!("{}:{tag}", image.name),
        _ => format!("{}:{tag}@{}", image.name, registry.digest(&tag)?),
    })
}

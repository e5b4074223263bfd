//! The `image_tag` lookup.

mod choice;
mod credentials;
mod exchange;
mod image;
mod registry;

use self::choice::Choice;
use self::image::Image;
use self::registry::Registry;
use super::{Call, Lookup, blocking, each_term};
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

fn image_tag(call: &Call) -> Result<Vec<Value>> {
    if call.rest.is_empty() {
        return Err(Error::new("`image_tag` needs an image, such as `ghcr.io/acme/shop`"));
    }
    let choice = Choice::new(call)?;
    each_term(call, |term| {
        let image = Image::parse(term)?;
        blocking(|| look_up(&image, &choice, call)).map_err(|error| error.context(format!("`{term}`")))
    })
}

fn look_up(image: &Image, choice: &Choice, call: &Call) -> Result<String> {
    let mut registry = Registry::new(image, call)?;
    let (result, tag) = match image.tag {
        None => (call.choice("result", &["tag", "digest", "image", "pinned"])?, choice.newest(&registry.tags()?)?),
        Some(tag) => {
            if let Some(name) = choice::OPTIONS.iter().find(|name| call.get(name).is_some()) {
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

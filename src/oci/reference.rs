//! Parses an image reference as Docker does.

use crate::value::{Error, Result};

pub(crate) struct ImageReference<'a> {
    /// The reference as it was written, without the tag.
    pub name: &'a str,
    pub host: &'a str,
    pub repository: String,
    pub tag: Option<&'a str>,
}

const DOCKER_HUB: &str = "registry-1.docker.io";

impl<'a> ImageReference<'a> {
    pub(crate) fn parse(written: &'a str) -> Result<Self> {
        let hint = "write `[registry[:port]/]repository[:tag]`, with the repository in lower case";
        // The text before an `@` may be a password, so this error does not quote the reference.
        if written.contains('@') {
            return Err(Error::new("the name of an image cannot hold a digest or credentials here").hint(hint));
        }
        let whole = written.strip_prefix("oci://").unwrap_or(written);
        let tagged = whole.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        let (name, tag) = tagged.map_or((whole, None), |(name, tag)| (name, Some(tag)));
        let (host, path) = match name.split_once('/') {
            Some(("docker.io" | "index.docker.io", path)) => (DOCKER_HUB, path),
            Some((host, path)) if host.contains(['.', ':']) || host == "localhost" => (host, path),
            _ => (DOCKER_HUB, name),
        };
        let is_part = |part: &str| is_valid_component(part) && !part.contains(char::is_uppercase);
        if host.parse::<http::uri::Authority>().is_err()
            || !path.split('/').all(is_part)
            || !tag.is_none_or(is_valid_component)
        {
            return Err(Error::new(format!("`{written}` is not the name of an image")).hint(hint));
        }
        let library = if host == DOCKER_HUB && !path.contains('/') { "library/" } else { "" };
        Ok(Self { name, host, repository: format!("{library}{path}"), tag })
    }
}

/// Whether the text is valid as a tag or as one component of a repository's path.
pub(super) fn is_valid_component(text: &str) -> bool {
    let is_letter = |c: char| c.is_ascii_alphanumeric() || c == '_';
    text.starts_with(is_letter) && text.chars().all(|c| is_letter(c) || c == '.' || c == '-')
}

#[cfg(test)]
mod tests {
    use super::ImageReference;

    #[test]
    fn names_are_read_as_docker_reads_them() {
        for (written, expected) in [
            ("nginx", "registry-1.docker.io library/nginx None"),
            ("docker.io/nginx:1.27", "registry-1.docker.io library/nginx Some(\"1.27\")"),
            ("bitnami/redis", "registry-1.docker.io bitnami/redis None"),
            ("localhost/app", "localhost app None"),
            ("oci://[::1]:5000/a/b:V1", "[::1]:5000 a/b Some(\"V1\")"),
        ] {
            let image = ImageReference::parse(written).expect("a valid name");
            assert_eq!(format!("{} {} {:?}", image.host, image.repository, image.tag), expected);
        }
        for written in ["", "Nginx", "https://a.test/b", "a.test/../b", "a.test/b?c", "a.test/b:", "u:p@a.test/b"] {
            assert!(ImageReference::parse(written).is_err(), "{written}");
        }
    }
}

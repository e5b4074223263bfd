//! A file's extended attributes. Linux keeps its ACLs, its capabilities and its SELinux label among them.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// How the name of an attribute starts in the header of a tar archive.
const PAX_PREFIX: &str = "SCHILY.xattr.";
/// The kernel maintains these for one inode, so they mean nothing on another.
const UNPORTABLE: [&str; 3] = ["security.evm", "security.ima", "trusted.overlay."];

/// The values by their names, as GNU tar spells them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct ExtendedAttributes(BTreeMap<String, AttributeValue>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct AttributeValue(#[serde(with = "hex")] Vec<u8>);

impl ExtendedAttributes {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn has_capabilities(&self) -> bool {
        self.0.contains_key("security.capability")
    }

    /// Takes a record of a pax header, if it holds an attribute.
    pub(super) fn add_pax_record(&mut self, key: &[u8], value: &[u8]) {
        if let Some(name) = String::from_utf8_lossy(key).strip_prefix(PAX_PREFIX)
            && !UNPORTABLE.iter().any(|prefix| name.starts_with(prefix))
        {
            self.0.insert(name.into(), AttributeValue(value.into()));
        }
    }

    pub(super) fn pax_records(&self) -> Vec<(String, &[u8])> {
        self.0.iter().map(|(name, value)| (format!("{PAX_PREFIX}{name}"), &*value.0)).collect()
    }

    /// One line of a diff for each attribute.
    pub(super) fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(name, AttributeValue(value))| match name.as_str() {
            "system.posix_acl_access" => format!("ACL {}", acl_text(value)),
            "system.posix_acl_default" => format!("default ACL {}", acl_text(value)),
            _ => format!("attribute {name}=\"{}\"", value.escape_ascii()),
        })
    }
}

/// An ACL as `getfacl` writes it. The kernel's form is a version, and then a tag, the permissions and an id for each
/// entry.
fn acl_text(value: &[u8]) -> String {
    let describe = |&[tag, _, permissions, _, id @ ..]: &[u8; 8]| {
        let id = u32::from_le_bytes(id);
        let whom = match tag {
            0x01 => "user:".into(),
            0x02 => format!("user:{id}"),
            0x04 => "group:".into(),
            0x08 => format!("group:{id}"),
            0x10 => "mask:".into(),
            _ => "other:".into(),
        };
        let letters =
            [(4, 'r'), (2, 'w'), (1, 'x')].map(|(bit, letter)| if permissions & bit == 0 { '-' } else { letter });
        format!("{whom}:{}", String::from_iter(letters))
    };
    value.get(4..).unwrap_or_default().as_chunks().0.iter().map(describe).join(",")
}

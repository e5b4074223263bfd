//! `net_put` and `net_get`: files on a device, over SCP or SFTP.

mod content;
mod get;
mod put;
mod reader;
mod target;
mod undo;

use crate::contract::{Param, ParamKind};
pub(super) use get::NetGet;
pub(super) use put::NetPut;
#[cfg(test)]
pub(crate) use target::FileTarget;
pub(crate) use undo::FILE_UNDO;

const PROTOCOL_PARAM: Param =
    Param::new("protocol", ParamKind::Choice(&["scp", "sftp"]), "How the file is transferred.").default("scp");

/// The last part of a path on a device, such as `image.bin` of `flash:image.bin`.
fn file_name(path: &str) -> &str {
    path.rsplit(['/', ':']).next().unwrap_or(path)
}

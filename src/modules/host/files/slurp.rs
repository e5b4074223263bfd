//! `slurp`.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{LARGEST_EDITED, edit, options};
use crate::contract::{Args, Context, Outcome, Param, ParamKind, Query, Spec};
use crate::map;
use crate::modules::host::target::{Host, Reader};
use crate::shell::files::StatRequest;
use crate::value::Result;

pub(super) struct Slurp;

impl Query for Slurp {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.slurp"],
        summary: "Reads a file of a host.",
        params: &[&[Param::new("src", ParamKind::Text, "The file to read.").aliases(&["path"]).required()]],
        returns: &[("content", "What it holds, in base64."), ("encoding", "`base64`."), ("source", "Its path.")],
        ..Spec::BASE
    };
    type Target = Host;

    async fn observe(args: &Args, _: &Context, host: &Reader) -> Result<Outcome> {
        let look = StatRequest::new(options::path(args, "src")?).with_content(LARGEST_EDITED);
        let survey = host.files().stat(&[look], None, None).await?;
        let (path, spot) = (survey.entries[0].unresolved().path.as_path(), survey.entries[0].resolved());
        // Plays test the message for these words.
        let missing = || crate::value::Error::new(format!("file not found: {}", path.display()));
        let bytes =
            edit::bytes(spot).and_then(|it| it.ok_or_else(missing)).map_err(|it| it.at(args.location("src")))?;
        Ok(map! { "content" => BASE64_STANDARD.encode(bytes), "source" => path, "encoding" => "base64" }.into())
    }
}

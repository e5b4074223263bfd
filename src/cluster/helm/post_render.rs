//! Sets up the programs that rewrite a release's manifest.

use std::path::Path;

use serde_json::json;

use super::{HelmCli, HelmCommand, temp_file_error};
use crate::cluster::Json;
use crate::controller::find_program;
use crate::value::{Error, Result};

const PLUGIN: &str = "runbook-post-renderer";

/// A post-renderer as Helm's flags name it.
pub(crate) struct PostRenderer {
    name: String,
    arguments: Vec<String>,
}

impl HelmCommand {
    pub(crate) fn post_renderer(self, renderer: Option<&PostRenderer>) -> Self {
        let Some(PostRenderer { name, arguments }) = renderer else { return self };
        self.option("post-renderer", name).options("post-renderer-args", arguments)
    }
}

impl HelmCli {
    /// The post-renderer that runs `program`, or else the plugin of that name.
    pub(crate) async fn post_renderer(&mut self, program: &str) -> Result<PostRenderer> {
        let Some(path) = find_program(program, &self.environment, &self.directory) else {
            return Ok(PostRenderer { name: program.into(), arguments: Vec::new() });
        };
        if self.is_v4_or_later().await? {
            // A chart's URL may need one of the user's plugins.
            let plugins = self.private_path("plugins");
            std::fs::create_dir_all(&plugins).map_err(temp_file_error)?;
            for installed in std::fs::read_dir(self.env_path("HELM_PLUGINS").await?).into_iter().flatten().flatten() {
                std::os::unix::fs::symlink(installed.path(), plugins.join(installed.file_name()))
                    .map_err(temp_file_error)?;
            }
        }
        self.program_as_post_renderer(&path, Vec::new()).await
    }

    /// The post-renderer that builds each of the `kustomizations` in turn, with the manifest as its resources. `hooks` is
    /// `nohooks`, `combined` or `separate`, as in Flux.
    pub(crate) async fn kustomize_post_renderer(
        &mut self,
        kustomizations: &[Json],
        hooks: &str,
    ) -> Result<PostRenderer> {
        let find = |(name, verb)| Some((find_program(name, &self.environment, &self.directory)?, verb));
        let (program, verb) =
            [("kustomize", "build"), ("kubectl", "kustomize")].into_iter().find_map(find).ok_or_else(|| {
                Error::new("cannot find `kustomize` or `kubectl`, which adds Flux's labels to a release's objects")
                    .hint("install one of them on `PATH`")
            })?;
        for (index, kustomization) in kustomizations.iter().enumerate() {
            let mut stage = json!({"resources": ["manifest.yaml"], "sortOptions": {"order": "fifo"}});
            json_patch::merge(&mut stage, kustomization);
            self.write_private(&format!("post-render/stages/{index:06}"), &stage.to_string())?;
        }
        let script = self.write_private("post-render/script", include_str!("post_render.sh"))?;
        let arguments = vec![script.display().to_string(), hooks.into(), program.display().to_string(), verb.into()];
        self.program_as_post_renderer(Path::new("/bin/sh"), arguments).await
    }

    /// Helm 4 accepts only plugins, so there the program is wrapped in a temporary one.
    async fn program_as_post_renderer(&mut self, path: &Path, arguments: Vec<String>) -> Result<PostRenderer> {
        if !self.is_v4_or_later().await? {
            return Ok(PostRenderer { name: path.display().to_string(), arguments });
        }
        let plugin = json!({
            "apiVersion": "v1",
            "type": "postrenderer/v1",
            "name": PLUGIN,
            "version": "1.0.0",
            "runtime": "subprocess",
            "runtimeConfig": {"platformCommand": [{"command": path}]},
        });
        self.write_private(&format!("plugins/{PLUGIN}/plugin.yaml"), &plugin.to_string())?;
        self.set_variable("HELM_PLUGINS", &self.private_path("plugins"));
        Ok(PostRenderer { name: PLUGIN.into(), arguments })
    }
}
